"""The locks of an index's folder. The system frees a lock when its holder dies, so none is ever stale."""

import os
import platform
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Self

from cbir_faiss.backends.folder.catalog import CATALOG
from cbir_faiss.backends.folder.files import copy_access
from cbir_faiss.errors import IndexBusyError, StorageError

WRITER_LOCK = "writer.lock"
NEXT_WRITER_LOCK = "next-writer.lock"
MAINTENANCE_LOCK = "maintenance.lock"
LOCKS = (WRITER_LOCK, NEXT_WRITER_LOCK, MAINTENANCE_LOCK)
WAIT_SECONDS = 10.0
POLL_SECONDS = 0.001

if sys.platform == "win32":
    import msvcrt

    def _try_lock(handle: int) -> None:
        os.lseek(handle, 4096, os.SEEK_SET)  # past the holder's name, as locked bytes can't be read
        msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        os.lseek(handle, 0, os.SEEK_SET)

else:
    import fcntl

    def _try_lock(handle: int) -> None:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)


class WriteCancelledError(StorageError):
    """A write was abandoned before it was applied."""


class _Limits(NamedTuple):
    deadline: float
    cancelled: threading.Event | None


_limits: ContextVar[_Limits | None] = ContextVar("limits", default=None)
_open_locks: "set[Lock]" = set()
_queues: "weakref.WeakValueDictionary[Path, threading.Semaphore]" = weakref.WeakValueDictionary()


class Lock:
    """An open file or folder that may be locked. Closing it frees the lock.

    The filelock package won't do: it makes a missing folder again, even between the two renames of a swap.
    """

    def __init__(self, path: Path, flags: int) -> None:
        self.path, self.handle = path, os.open(path, flags, 0o666)
        _open_locks.add(self)

    @classmethod
    def try_file(cls, path: Path) -> Self | None:
        """Lock a file in an index's folder, making it if need be. Return None if someone else holds it."""
        lock = cls(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0))
        if lock.try_acquire() and lock.is_in_place():
            copy_access(path.with_name(CATALOG), path)
            return lock
        lock.close()
        return None

    def try_acquire(self) -> bool:
        """Take the lock for this holder alone, if it is free."""
        try:
            _try_lock(self.handle)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def is_in_place(self) -> bool:
        """Tell whether the lock is still open, and its path still leads to it."""
        try:
            return self in _open_locks and os.path.samestat(os.fstat(self.handle), self.path.stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def close(self) -> None:
        """Free the lock. In a forked child, this does nothing to a lock of the parent's."""
        if self in _open_locks:
            if sys.platform != "win32":
                fcntl.flock(self.handle, fcntl.LOCK_UN)  # a child that was forked just now may share the handle
            _open_locks.remove(self)
            os.close(self.handle)


@contextmanager
def write_limits(deadline: float, cancelled: threading.Event | None = None) -> Iterator[None]:
    """Limit the writes that this thread makes inside the block.

    A write waits for other writers until `deadline`, a value of `time.monotonic()`, and then raises IndexBusyError.
    If `cancelled` is set before the write commits, it raises WriteCancelledError and changes nothing.
    """
    token = _limits.set(_Limits(deadline, cancelled))
    try:
        yield
    finally:
        _limits.reset(token)


def check_not_cancelled() -> None:
    """Raise WriteCancelledError if this thread's write has been cancelled."""
    limits = _limits.get()
    if limits and limits.cancelled and limits.cancelled.is_set():
        raise WriteCancelledError("the write was cancelled, and nothing was changed.")


@contextmanager
def write_lock(folder: Path) -> Iterator[Lock]:
    """Be the only writer of whichever index lies at `folder` when the wait ends."""
    limits = _limits.get()
    deadline = limits.deadline if limits else time.monotonic() + WAIT_SECONDS

    def keep_waiting() -> None:
        check_not_cancelled()
        if time.monotonic() >= deadline:
            raise _busy(folder)

    def wait_for(name: str) -> Lock:
        while not (lock := Lock.try_file(folder / name)):
            keep_waiting()
            time.sleep(POLL_SECONDS)
        return lock

    # Writers queue, first among threads and then among processes. Otherwise one that writes in a loop would take the
    # lock again before any other could, and maintenance would never get to commit.
    threads = _queues.setdefault(folder, threading.Semaphore())
    while not threads.acquire(timeout=30 * POLL_SECONDS):
        keep_waiting()
    try:
        with closing(wait_for(NEXT_WRITER_LOCK)):
            lock = wait_for(WRITER_LOCK)
    finally:
        threads.release()
    with closing(lock):
        with suppress(OSError):  # a full disk must not stop a write that would free some of it
            os.write(lock.handle, f"process {os.getpid()} on {platform.node()}\n".encode())
        yield lock


def postpone_checkpoints(folder: Path) -> Lock | None:
    """Keep writers from changing the catalog's main file until the returned lock is closed. They can still commit."""
    if sys.platform == "win32":
        return None
    lock = Lock(folder, os.O_RDONLY)
    fcntl.flock(lock.handle, fcntl.LOCK_SH)
    return lock


@contextmanager
def may_checkpoint(folder: Path) -> Iterator[bool]:
    """Give whether no reader has postponed checkpoints. If none has, none can until the block ends."""
    if sys.platform == "win32":
        yield True
        return
    lock = Lock(folder, os.O_RDONLY)
    try:
        yield lock.try_acquire()
    finally:
        lock.close()


def _busy(folder: Path) -> IndexBusyError:
    holder = ""
    with suppress(OSError), (folder / WRITER_LOCK).open("rb", buffering=0) as file:
        holder = file.readline(300).decode(errors="replace").strip()
    return IndexBusyError(
        f"{folder} is being written by {holder or 'another process'}. Try again when that has finished."
    )


def _after_fork_in_child() -> None:
    """Close our handles on the parent's locks, which would otherwise stay locked if the parent were killed."""
    while _open_locks:
        os.close(_open_locks.pop().handle)
    _queues.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
