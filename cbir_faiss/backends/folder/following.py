"""Reading the latest commit of whichever index lies at a path now."""

import sqlite3
import threading
import time
from pathlib import Path
from types import TracebackType

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.cache import SnapshotCache
from cbir_faiss.backends.folder.catalog import CATALOG, DISK_ERRORS
from cbir_faiss.backends.folder.connections import Connection
from cbir_faiss.backends.folder.creation import has_catalog, no_index
from cbir_faiss.backends.folder.files import identity, stamp_of
from cbir_faiss.backends.folder.readers import Readers, readers_of
from cbir_faiss.backends.folder.snapshot import FolderSnapshot
from cbir_faiss.errors import CbirError, DamagedIndexError, IndexBusyError, StorageError

GRACE_SECONDS = 0.5  # for the moment between the two renames of a swap, or while a writer rebuilds the logs
RETRY_SECONDS = 0.002


class Follower:
    """Begins read transactions on the index at `path`. One stat of the catalog tells whether it is still the same."""

    def __init__(self, path: Path, shown: str) -> None:
        self.path, self._shown, self._catalog = path, shown, str(path / CATALOG)
        self._readers: Readers | None = None
        self._cache: SnapshotCache | None = None
        self._loading = threading.Lock()
        self._failing_since: float | None = None
        self._closed = False

    def close(self) -> None:
        readers, self._closed, self._readers, self._cache = self._readers, True, None, None
        if readers:
            readers.retire()

    def check_open(self) -> None:
        if self._closed:
            raise StorageError(f"the index at {self.path} has been closed.")

    def begin(self) -> tuple[Readers, Connection, SnapshotCache]:
        """Return a connection in a read transaction, the pool that it came from, and the cache of its commit."""
        failed: set[object] = set()
        while True:
            seen: list[object] = []
            try:
                begun = self._try_begin(seen, failed)
            except (*DISK_ERRORS, CbirError) as error:
                self._prepare_retry(error, tuple(seen), failed)
            else:
                self._failing_since = None
                return begun

    def _try_begin(self, seen: list[object], failed: set[object]) -> tuple[Readers, Connection, SnapshotCache]:
        """`seen` collects what tells this attempt from the next: the catalog's stamp, and then the commit."""
        readers, stamp = self._readers, stamp_of(self._catalog)
        seen.append(stamp)
        if not readers or readers.stamp != stamp:
            readers = self._follow()
        connection = readers.take()
        try:
            connection.execute("BEGIN")
            if not self._cache:
                catalog.check_format(connection, readers.folder)
            [commit] = connection.execute("SELECT hex(version) FROM state").fetchone() or [""]
            seen.append(commit)
            cache = self._cache
            if not (cache and cache.commit == commit and cache.origin == readers.origin and cache.file.refresh()):
                cache = self._load(readers, connection, commit, last_try=tuple(seen) in failed)
        except BaseException:
            readers.discard(connection)
            raise
        return readers, connection, cache

    def _follow(self) -> Readers:
        self.check_open()
        folder = self.path.resolve()
        stamp = stamp_of(folder / CATALOG)
        if self._readers and self._readers.origin != (folder, identity(stamp)):
            self._readers.retire()
        if not stamp:
            self._readers = self._cache = None  # so that a deleted index's space is freed
            raise FileNotFoundError(self._catalog)
        readers = self._readers = readers_of(folder, stamp)
        return readers

    def _load(self, readers: Readers, connection: sqlite3.Connection, commit: str, last_try: bool) -> SnapshotCache:
        with self._loading:
            cache = self._cache
            if not (cache and cache.commit == commit and cache.origin == readers.origin and cache.file.refresh()):
                cache = SnapshotCache(readers.origin, connection, commit, cache)
                cache.file.refresh()
                # The files were opened by name, so a swap or a later commit may have got in between.
                swapped = identity(stamp_of(readers.folder / CATALOG)) != readers.origin[1]
                if swapped or (cache.ann and not cache.ann.all_present and not last_try):
                    raise catalog.damaged(readers.folder, "its files changed while they were opened")
                self._cache = cache
            return cache

    def _prepare_retry(self, error: BaseException, seen: object, failed: set[object]) -> None:
        """Raise the error for the caller, unless trying again may help."""
        if readers := self._readers:
            readers.retire()
        ours = error if isinstance(error, CbirError) else catalog.translate(error, self.path)
        if self._closed or isinstance(ours, IndexBusyError):
            raise ours from error.__cause__
        if isinstance(ours, DamagedIndexError) and seen not in failed:
            failed.add(seen)  # it is damage only if the same commit fails twice
            return
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        passing = isinstance(error, DISK_ERRORS) and not isinstance(ours, DamagedIndexError)
        if passing and now < self._failing_since + GRACE_SECONDS:
            time.sleep(RETRY_SECONDS)
            return
        with catalog.translated(self.path):
            if not has_catalog(self.path):
                raise no_index(self.path, self._shown) from None
        raise ours from (None if ours is error else error)


class Reading:
    """The context of one snapshot. It is a class because a generator would cost every search more."""

    __slots__ = ("_connection", "_follower", "_readers")

    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def __enter__(self) -> FolderSnapshot:
        self._readers, self._connection, cache = self._follower.begin()
        return FolderSnapshot(cache, self._connection)

    def __exit__(self, kind: object, error: BaseException | None, frames: TracebackType | None) -> None:
        self._readers.release(self._connection)
        if error and isinstance(error, DISK_ERRORS) and catalog.raised_by_backend(frames):
            raise catalog.translate(error, self._readers.folder) from error
