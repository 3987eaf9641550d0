"""An index's folder: opening it, and lending out readers and the writer."""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.cache import SnapshotCache
from cbir_faiss.backends.folder.catalog import CATALOG
from cbir_faiss.backends.folder.files import sync_folder
from cbir_faiss.backends.folder.header import FolderHeader
from cbir_faiss.backends.folder.lock import HOLDER, LOCK, write_lock
from cbir_faiss.backends.folder.maintenance import tidy
from cbir_faiss.backends.folder.snapshot import FolderSnapshot
from cbir_faiss.backends.folder.transaction import OWN_FILE
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.backends.pool import Pool
from cbir_faiss.errors import DamagedIndexError, StorageError
from cbir_faiss.vectors.spec import Spec

# What a creation that was cut short may have left.
LEFTOVERS = {LOCK, HOLDER, CATALOG, f"{CATALOG}-wal", f"{CATALOG}-shm", f"{CATALOG}-journal", ".DS_Store"}

log = logging.getLogger(__name__)


class Store:
    """Safe to share between threads."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        self._pool = Pool(partial(catalog.connect, self.folder))
        self._cache: SnapshotCache | None = None
        self._loading, self._writing = threading.Lock(), threading.Lock()
        self._closed = False
        self._reuses = os.access(self.folder, os.W_OK)  # a frozen connection would miss later commits
        if not self.exists(self.folder):
            if self.folder.is_dir() and any(OWN_FILE.fullmatch(name) for name in _names(self.folder)):
                raise catalog.damaged(self.folder, f"{CATALOG} is missing or empty")
            raise StorageError(f"no index at {os.fspath(folder)}. Make one with: cbir-faiss build FOLDER -o INDEX")
        with self.snapshot():
            pass

    @staticmethod
    def exists(folder: Path) -> bool:
        try:
            if not (folder / CATALOG).is_file():
                return False
            with closing(catalog.connect(folder.resolve())) as connection:
                return not catalog.is_blank(connection)
        except (sqlite3.Error, OSError) as error:
            raise catalog.translate(error, folder) from error

    @classmethod
    def create(cls, path: str | os.PathLike[str], specs: Mapping[str, Spec]) -> Self:
        """Make an empty index where there is nothing, or open the one that is there."""
        folder = Path(path).resolve()
        try:
            strangers = _names(folder) - LEFTOVERS if folder.is_dir() else set()
            if cls.exists(folder) or any(map(OWN_FILE.fullmatch, strangers)):
                return cls(path)
            if strangers or (folder.exists() and not folder.is_dir()):
                raise StorageError(
                    f"{os.fspath(path)} is not empty and is not an index. Choose a new or empty folder for the index."
                )
            folder.mkdir(parents=True, exist_ok=True)
            with (
                write_lock(folder, threading.Lock()),
                closing(catalog.connect(folder, create=True)) as connection,
            ):
                if catalog.is_blank(connection):
                    catalog.create(connection, FolderHeader(specs=dict(specs)))
            sync_folder(folder)
            sync_folder(folder.parent)
        except (sqlite3.Error, OSError) as error:
            raise catalog.translate(error, folder) from error
        return cls(path)

    def close(self) -> None:
        self._closed, self._cache = True, None
        self._pool.close()

    def snapshot(self) -> "_Reading":
        """Return a context in which the latest commit can be read."""
        return _Reading(self)

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """Lend the writer, and commit if the block ends without an error."""
        try:
            with write_lock(self.folder, self._writing):
                connection = self._borrow()
                try:
                    with closing(Writer(self.folder, connection)) as writer:
                        yield writer
                        writer.commit()
                        self._tidy(writer, connection)
                finally:
                    self._give_back(connection)
        except (sqlite3.Error, OSError) as error:
            raise catalog.translate(error, self.folder) from error

    def _tidy(self, writer: Writer, connection: sqlite3.Connection) -> None:
        def latest() -> SnapshotCache:
            with self.snapshot() as snapshot:
                return snapshot.cache

        try:
            tidy(writer, latest)
            connection.rollback()
            catalog.trim_log(connection, self.folder)
        except (sqlite3.Error, OSError, StorageError) as error:
            # The change itself is committed, and the next one will try again.
            log.warning("Maintenance of %s was put off: %s", self.folder, error)

    def _borrow(self) -> sqlite3.Connection:
        if self._closed:
            raise StorageError(f"the index at {self.folder} has been closed.")
        return self._pool.take()

    def _give_back(self, connection: sqlite3.Connection) -> None:
        if self._closed or not self._reuses:
            connection.close()
        else:
            if connection.in_transaction:
                connection.execute("ROLLBACK")  # rollback() would compile it anew each time
            self._pool.give_back(connection)

    def _begin(self, connection: sqlite3.Connection) -> SnapshotCache:
        """Start a read transaction, and return the cache of the commit that it sees."""
        failed = None
        while True:
            connection.execute("BEGIN")
            if self._cache is None:
                catalog.check_format(connection, self.folder)
            [commit] = connection.execute("SELECT hex(version) FROM state").fetchone() or [""]
            cache = self._cache
            if cache and cache.commit == commit:
                cache.check_size()
                return cache
            # A writer may have deleted this commit's files just now: if so, there is a newer one to read.
            try:
                with self._loading:
                    cache = self._cache
                    if not cache or cache.commit != commit:
                        cache = SnapshotCache(self.folder, connection, commit, cache)
                    if not cache.ann or cache.ann.all_present or failed == commit:
                        self._cache = cache
                        return cache
            except DamagedIndexError:
                if failed == commit:
                    raise
            failed = commit
            connection.rollback()


class _Reading:
    """A class, not a generator, as every search pays for it."""

    __slots__ = ("_connection", "_store")

    def __init__(self, store: Store) -> None:
        self._store = store

    def __enter__(self) -> FolderSnapshot:
        try:
            self._connection = self._store._borrow()
            try:
                return FolderSnapshot(self._store._begin(self._connection), self._connection)
            except BaseException:
                self._connection.close()
                raise
        except (sqlite3.Error, OSError) as error:
            raise catalog.translate(error, self._store.folder) from error

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._store._give_back(self._connection)
        if isinstance(error, sqlite3.Error):
            raise catalog.translate(error, self._store.folder) from error


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}
