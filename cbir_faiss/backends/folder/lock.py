"""One writer at a time. The system frees the lock when its holder dies, so none is ever stale."""

import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cbir_faiss.errors import IndexBusyError

LOCK = "writer.lock"
HOLDER = "writer.txt"
WAIT_SECONDS = 10.0


@contextmanager
def write_lock(folder: Path, threads: threading.Lock) -> Iterator[None]:
    """Hold the index. This process's threads queue on `threads`, which is fairer than polling the file."""
    from filelock import FileLock, Timeout

    deadline = time.monotonic() + WAIT_SECONDS
    if not threads.acquire(timeout=WAIT_SECONDS):
        raise _busy(folder)
    lock = FileLock(folder / LOCK)
    try:
        try:
            lock.acquire(timeout=max(deadline - time.monotonic(), 0), poll_interval=0.003)
        except Timeout:
            raise _busy(folder) from None
        try:
            with suppress(OSError):
                (folder / HOLDER).write_text(f"process {os.getpid()} on {platform.node()}", "utf-8")
            yield
        finally:
            with suppress(OSError):
                (folder / HOLDER).unlink()
            lock.release()
    finally:
        threads.release()


def _busy(folder: Path) -> IndexBusyError:
    holder = ""
    with suppress(OSError):
        holder = (folder / HOLDER).read_text("utf-8", "replace")
    return IndexBusyError(
        f"{folder} is being written by {holder or 'another process'}. Try again when that has finished."
    )
