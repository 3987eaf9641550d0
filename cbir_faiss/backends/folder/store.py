"""An index in a folder, known by its path: whatever index lies there at each call is the one that is used."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from cbir_faiss.backends.folder import catalog, creation, maintenance
from cbir_faiss.backends.folder.catalog import CATALOG, DISK_ERRORS
from cbir_faiss.backends.folder.following import Follower, Reading
from cbir_faiss.backends.folder.lock import MAINTENANCE_LOCK, POLL_SECONDS, Lock
from cbir_faiss.backends.folder.write_access import write_access
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import DamagedIndexError
from cbir_faiss.vectors.spec import Spec

# Up to this size, maintenance takes a second or so, and the write that makes it due also does it.
SMALL_SLOTS, SMALL_BYTES = 12_000, 50_000_000
MAINTENANCE_WAIT_SECONDS = 0.5  # in a larger index, the write waits this long for the thread that does it


class Store:
    """Gives snapshots and the writer of the index at a path. Threads can share one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        """As it was given, with its links left in, but safe from a change of the working directory."""
        self._follower = Follower(self.path, os.fspath(path))
        self._maintainer: threading.Thread | None = None
        with catalog.translated(self.path):
            if not (self.path / CATALOG).is_file():
                raise creation.no_index(self.path, os.fspath(path))
        with self.snapshot():
            pass

    @property
    def folder(self) -> Path:
        """Where the path leads now."""
        return self.path.resolve()

    @staticmethod
    def exists(folder: Path) -> bool:
        """Tell whether there is an index in the folder."""
        with catalog.translated(folder):
            return creation.has_catalog(folder)

    @classmethod
    def create(cls, path: str | os.PathLike[str], specs: Mapping[str, Spec]) -> Self:
        """Make an empty index where there is nothing, or open the one that is there."""
        folder = Path(path).resolve()
        with catalog.translated(folder):
            creation.create(folder, os.fspath(path), specs)
        return cls(path)

    def close(self) -> None:
        """Wait for any maintenance that this object began, and let go of the files."""
        if self._maintainer:
            self._maintainer.join()
        self._follower.close()

    def snapshot(self) -> Reading:
        """Open a consistent, read-only view of the latest commit."""
        return Reading(self._follower)

    def backup(self, path: str | os.PathLike[str]) -> int:
        """Copy the latest commit to a new or empty folder, and return how many images it has.

        Raises StorageError, and leaves no copy, if the folder holds anything or the copy can't be written.
        """
        from cbir_faiss.backends.folder.backup import back_up

        with self.snapshot() as snapshot:
            back_up(snapshot, Path(path))
            return snapshot.total

    def writing(self) -> AbstractContextManager[Writer]:
        """Give the only writer, and commit if the block ends without an error.

        Then begin any compaction or retraining that the change calls for.
        """
        return self._write(then_maintain=True)

    def transaction(self) -> AbstractContextManager[Writer]:
        """Do as `writing` does, but leave maintenance to the caller."""
        return self._write(then_maintain=False)

    @contextmanager
    def _write(self, then_maintain: bool) -> Iterator[Writer]:
        self._follower.check_open()
        with ExitStack() as stack:
            with catalog.translated(self.path):
                if not (self.path / CATALOG).is_file():
                    with self.snapshot():  # which waits out a swap, or says that there is no index
                        pass
                access = stack.enter_context(write_access(self.path))
                writer = stack.enter_context(closing(Writer(access)))
            try:
                yield writer
            except (*DISK_ERRORS, DamagedIndexError) as error:
                # The traceback starts with this frame, which says nothing of where the error arose.
                if not catalog.raised_by_backend(error.__traceback__ and error.__traceback__.tb_next):
                    raise
                with catalog.translated(self.path):
                    access.check_current()  # files that were replaced under the write only look damaged
                    raise
            with catalog.translated(self.path):
                writer.commit()
        with suppress(OSError):  # the write itself has succeeded
            if then_maintain and maintenance.is_due(writer.header, writer.row_format, writer.folder):
                slots = writer.header.slots
                self._begin_maintenance(
                    small=slots <= SMALL_SLOTS and slots * writer.row_format.width * 2 <= SMALL_BYTES
                )

    def maintain(self) -> None:
        """Return once the index is compact, and its FAISS files are current and sound."""
        with catalog.translated(self.path):
            while not (lock := Lock.try_file(self.path / MAINTENANCE_LOCK)):
                time.sleep(30 * POLL_SECONDS)
            with closing(lock):
                with self.snapshot() as snapshot:
                    due = maintenance.is_due(snapshot.cache.header, snapshot.row_format, snapshot.cache.folder)
                if due:
                    maintenance.maintain(self, self.path)
                with self.snapshot() as snapshot:
                    ann = snapshot.cache.ann
                if ann:
                    ann.repair()

    def _begin_maintenance(self, small: bool) -> None:
        def run(lock: Lock) -> None:
            with closing(lock):
                maintenance.maintain(self, self.path)

        lock = Lock.try_file(self.path / MAINTENANCE_LOCK)  # if it is taken, its holder looks for more work at the end
        if lock and small:
            run(lock)
        elif lock:
            # Not a daemon, so a program that ends without `close` still leaves the work done.
            thread = threading.Thread(target=run, args=[lock], name="cbir-faiss maintenance", daemon=False)
            thread.start()
            self._maintainer = thread
            thread.join(MAINTENANCE_WAIT_SECONDS)
