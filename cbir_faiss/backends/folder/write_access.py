"""A writer's hold on the index at a path, and the check that the path still leads to that index."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cbir_faiss.backends.folder import connections
from cbir_faiss.backends.folder.catalog import CATALOG, LOGS
from cbir_faiss.backends.folder.files import Stamp, identity, stamp_of
from cbir_faiss.backends.folder.lock import Lock, write_lock
from cbir_faiss.backends.folder.readers import retire_readers
from cbir_faiss.backends.pool import Pool
from cbir_faiss.errors import IndexBusyError


class WriteAccess:
    """The write lock and a connection. The lock stops other writers, but not `mv`, `ln` or `cp`."""

    def __init__(
        self, path: Path, folder: Path, lock: Lock, catalog_stamp: Stamp, connection: connections.Connection
    ) -> None:
        self.folder, self.connection, self.catalog_stamp = folder, connection, catalog_stamp
        self._path, self._lock, self._logs = path, lock, self._identify_logs()
        self._catalog = str(path / CATALOG)

    def _identify_logs(self) -> list[Stamp]:
        return [identity(stamp_of(self.folder / name)) for name in LOGS]

    def is_current(self) -> bool:
        """Tell whether the path leads to the files that we opened, and nobody else has written over the catalog."""
        return (
            self._lock.is_in_place()
            and stamp_of(self._catalog) == stamp_of(self.folder / CATALOG) == self.catalog_stamp
            and self._identify_logs() == self._logs
        )

    def check_current(self) -> None:
        """Raise IndexBusyError unless `is_current`."""
        if not self.is_current():
            raise IndexBusyError(
                f"the index at {self._path} was replaced during this write, so the write was not applied. Try again."
            )

    def check_not_overwritten(self) -> None:
        """Make the quick part of `check_current`. A copy that is restored in place shares our open rows file."""
        if stamp_of(self._catalog) != self.catalog_stamp:
            self.check_current()

    def checkpoint(self) -> None:
        """Empty the log into the catalog. That is the only change that our own writing makes to its stamp."""
        if self.is_current():
            try:
                connections.checkpoint(self.connection, self.folder)
            finally:
                stamp = stamp_of(self.folder / CATALOG)
                if identity(stamp) == identity(self.catalog_stamp):
                    self.catalog_stamp = stamp


@contextmanager
def write_access(path: Path) -> Iterator[WriteAccess]:
    """Wait for the write lock of the index at `path`, and connect to it."""
    if (path / CATALOG).exists() and not connections.can_write(path):
        raise PermissionError(errno.EACCES, "this user may only read it")
    with write_lock(path) as lock:
        folder, stamp = path.resolve(), stamp_of(path / CATALOG)
        # SQLite would share the logs that this process has open with the new connection, even if they were replaced.
        retire_readers(folder)
        pool = Pool(partial(connections.connect_to_write, folder))  # for its care of forks
        connection = pool.take()
        try:
            yield WriteAccess(path, folder, lock, stamp, connection)
        finally:
            pool.discard(connection)
