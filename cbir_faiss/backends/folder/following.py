"""Reading the latest commit of whichever index lies at a path now."""

import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.cache import SnapshotCache
from cbir_faiss.backends.folder.catalog import CATALOG, DISK_ERRORS
from cbir_faiss.backends.folder.connections import Connection
from cbir_faiss.backends.folder.creation import has_catalog, no_index
from cbir_faiss.backends.folder.files import Stamp, identity, stamp_of
from cbir_faiss.backends.folder.readers import Readers, readers_of
from cbir_faiss.backends.folder.snapshot import FolderSnapshot
from cbir_faiss.errors import CbirError, DamagedIndexError, IndexBusyError, StorageError

SWAP_SECONDS = 0.5  # how long the path may lead nowhere, between the two renames of a swap
RECOVERY_SECONDS = 5.0  # how long a read-only user waits for a writer that is rebuilding SQLite's log index
RETRY_SECONDS = 0.002


class _Attempts:
    """What one call has seen of the index. A failure is damage only if it repeats on the same commit."""

    stamp: Stamp = ()
    commit = ""
    failed_on: tuple[Stamp, str] | None = None

    @property
    def is_repeat(self) -> bool:
        return self.failed_on == (self.stamp, self.commit)


class Follower:
    """Begins read transactions on the index at `path`. One stat of the catalog tells whether it is still the same."""

    def __init__(self, path: Path, shown: str) -> None:
        """`shown` is the path as the caller wrote it, for messages."""
        self._path, self._shown, self._catalog = path, shown, str(path / CATALOG)
        self._readers: Readers | None = None
        self._cache: SnapshotCache | None = None
        self._loading = threading.Lock()
        self._failing_since: float | None = None
        self._closed = False

    def close(self) -> None:
        """Let go of the index's files. Snapshots that are open keep theirs until they end."""
        readers, self._closed, self._readers, self._cache = self._readers, True, None, None
        if readers:
            readers.retire()

    def check_open(self) -> None:
        """Raise StorageError after `close`."""
        if self._closed:
            raise StorageError(f"the index at {self._path} has been closed.")

    def begin(self) -> tuple[Readers, Connection, SnapshotCache]:
        """Return a pool, a connection of it that is in a read transaction, and the cache of the commit that it sees."""
        attempts = _Attempts()
        while True:
            try:
                begun = self._try_begin(attempts)
            except (*DISK_ERRORS, DamagedIndexError) as error:
                if readers := self._readers:
                    readers.retire()
                self._wait_or_raise(error, attempts)
            else:
                self._failing_since = None
                return begun

    def _try_begin(self, attempts: _Attempts) -> tuple[Readers, Connection, SnapshotCache]:
        readers, attempts.stamp = self._readers, stamp_of(self._catalog)
        if not readers or readers.stamp != attempts.stamp:
            readers = self._follow_path()
        connection = readers.take()
        try:
            connection.execute("BEGIN")
            if not self._cache:
                catalog.check_format(connection, readers.folder)
            [attempts.commit] = connection.execute("SELECT hex(version) FROM state").fetchone() or [""]
            cache = self._cached(readers, attempts.commit) or self._load(readers, connection, attempts)
        except BaseException:
            readers.discard(connection)
            raise
        return readers, connection, cache

    def _follow_path(self) -> Readers:
        self.check_open()
        folder = self._path.resolve()
        stamp = stamp_of(folder / CATALOG)
        if (earlier := self._readers) and earlier.origin != (folder, identity(stamp)):
            earlier.retire()
        if not stamp:
            self._readers = self._cache = None  # so that a deleted index's space is freed
            raise FileNotFoundError(self._catalog)
        readers = self._readers = readers_of(folder, stamp)
        return readers

    def _cached(self, readers: Readers, commit: str) -> SnapshotCache | None:
        cache = self._cache
        return (
            cache
            if cache and cache.commit == commit and cache.origin == readers.origin and cache.file.refresh()
            else None
        )

    def _load(self, readers: Readers, connection: Connection, attempts: _Attempts) -> SnapshotCache:
        with self._loading:
            if cache := self._cached(readers, attempts.commit):  # another thread was first
                return cache
            cache = SnapshotCache(readers.origin, connection, attempts.commit, self._cache)
            cache.file.refresh()
            # The files were opened by name, so a swap or a later commit may have come in between.
            # FAISS files that are still missing at the second attempt are rebuilt when they are needed.
            swapped = identity(stamp_of(readers.folder / CATALOG)) != readers.origin.catalog
            if swapped or (cache.ann and not cache.ann.all_present and not attempts.is_repeat):
                raise catalog.damaged(readers.folder, "its files changed while they were opened")
            self._cache = cache
            return cache

    def _wait_or_raise(self, error: BaseException, attempts: _Attempts) -> None:
        """Return if another attempt may succeed. Otherwise raise the error for the caller."""
        ours = error if isinstance(error, CbirError) else catalog.translate(error, self._path)
        if isinstance(ours, DamagedIndexError):
            if not attempts.is_repeat:
                attempts.failed_on = attempts.stamp, attempts.commit
                return
        elif not isinstance(ours, IndexBusyError):  # for which SQLite has waited already
            # Counted from the first failure of any call, so that a path that stays empty fails at once.
            since = self._failing_since = self._failing_since or time.monotonic()
            recovering = catalog.error_code(error) == sqlite3.SQLITE_READONLY
            if time.monotonic() < since + (RECOVERY_SECONDS if recovering else SWAP_SECONDS):
                time.sleep(RETRY_SECONDS)
                return
        with suppress(*DISK_ERRORS):
            if not isinstance(ours, IndexBusyError) and not has_catalog(self._path):
                raise no_index(self._path, self._shown) from None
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
