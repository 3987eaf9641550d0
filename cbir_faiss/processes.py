"""Worker processes that start safely from any program, and never outlive it."""

import gc
import os
import signal
import threading
import time
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from cbir_faiss.allocator import reuse_memory

if TYPE_CHECKING:
    from concurrent.futures import Executor

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "VECLIB_MAXIMUM_THREADS"), "1"
)

_is_worker = False


def usable_cores() -> int:
    """Return how many cores this process may use, given its affinity and its container's quota."""
    from loky import cpu_count

    return int(cpu_count())


def can_start_pool() -> bool:
    """Return whether this process may have children.

    A daemon, such as a Dask or Celery worker, may not. Nor may our own workers, which are killed without notice.
    """
    from multiprocessing import current_process

    return not (_is_worker or current_process().daemon)


def start_pool(workers: int, environment: dict[str, str], modules: Sequence[str] = ()) -> "Executor":
    """Start a pool of worker processes.

    Args:
        workers: How many.
        environment: Variables to set in them before anything is imported.
        modules: What each imports before its first task.
    """
    # The standard pools won't do: a fork hangs after any use of OpenMP, and a spawn runs the caller's script again.
    from loky import ProcessPoolExecutor

    pool: Executor = ProcessPoolExecutor(workers, initializer=_start, initargs=(os.getpid(), modules), env=environment)
    return pool


def kill_pool(pool: "Executor") -> None:
    """End a pool's workers at once, without waiting for their tasks."""
    pool.shutdown(kill_workers=True)  # type: ignore[call-arg]  # loky's own option


def _start(parent: int, modules: Sequence[str]) -> None:
    global _is_worker
    _is_worker = True
    _exit_with(parent)
    gc.set_threshold(10_000)  # imports make many objects but no garbage, so collect less often
    reuse_memory()
    for name in modules:
        import_module(name)
    gc.freeze()  # loky collects garbage every second, and need not search the modules each time


def _exit_with(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # on Windows, a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()
