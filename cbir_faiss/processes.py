"""Worker processes that start safely from any program, and never outlive it."""

import gc
import os
import signal
import threading
import time
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Executor

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")


def usable_cores() -> int:
    from loky import cpu_count

    return int(cpu_count())  # it heeds affinity and a container's quota


def can_start_pool() -> bool:
    """A daemon, such as a Dask or Celery worker, may have no children."""
    from multiprocessing import current_process

    return not current_process().daemon


def start_pool(workers: int, environment: dict[str, str], modules: Sequence[str] = ()) -> "Executor":
    """Each worker imports `modules` first."""
    # Loky, as a fork hangs after any use of OpenMP, and a plain spawn runs the caller's script again.
    from loky import ProcessPoolExecutor

    pool: Executor = ProcessPoolExecutor(workers, initializer=_start, initargs=(os.getpid(), modules), env=environment)
    return pool


def kill_pool(pool: "Executor") -> None:
    """End a pool's workers at once, without waiting for their tasks."""
    pool.shutdown(kill_workers=True)  # type: ignore[call-arg]  # loky's own option


def _start(parent: int, modules: Sequence[str]) -> None:
    _follow(parent)
    gc.set_threshold(10_000)  # imports make many objects and no garbage
    for name in modules:
        import_module(name)
    gc.freeze()  # or loky would search them all for cycles, each second


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # on Windows, a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()
