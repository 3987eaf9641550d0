"""The process that models run in. torch and FAISS each bring an OpenMP, and on macOS the two crash together."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from typing import TypeVar, TypeVarTuple

from cbir_faiss.errors import CbirError
from cbir_faiss.processes import can_start_pool, kill_pool, start_pool

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # or loky would take a loaded model for a leak, and restart

_pools: dict[int, Executor] = {}  # by process id, as a forked child can't use its parent's
_starting = threading.Lock()


def run_apart(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Return `function(*arguments)` from the model process, which starts on first use and runs one call at a time.

    A build's worker uses no FAISS, so it runs the function itself.

    Raises:
        CbirError: The process died. The next call starts another.
    """
    if not can_start_pool():
        return function(*arguments)
    pool = _pool()
    try:
        return pool.submit(function, *arguments).result()
    except BrokenExecutor as error:
        _discard(pool)
        raise CbirError("the embedding model's process died, perhaps for lack of memory.") from error
    except KeyboardInterrupt:
        _discard(pool)  # or the program would wait for a whole download before it exits
        raise


def stop_model_process() -> None:
    """Let the model process, if there is one, finish its calls and exit. This happens anyway at a normal exit."""
    with _starting:
        pool = _pools.pop(os.getpid(), None)
    if pool:
        pool.shutdown()


def _pool() -> Executor:
    from multiprocessing.util import Finalize

    with _starting:
        if os.getpid() not in _pools:
            _pools[os.getpid()] = start_pool(1, ENVIRONMENT)
            # Not atexit, which a multiprocessing child skips: it would wait for the idle model process forever.
            Finalize(None, stop_model_process, exitpriority=100)
        return _pools[os.getpid()]


def _discard(pool: Executor) -> None:
    with _starting:
        if _pools.get(os.getpid()) is pool:
            del _pools[os.getpid()]
    kill_pool(pool)
