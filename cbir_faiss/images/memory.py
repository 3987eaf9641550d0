"""A bound on the memory that decoding takes in one process, however many threads decode at once."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

SMALL_JOB = 16 * 2**20
SMALL_BUDGET = 128 * 2**20
LARGE_BUDGET = 512 * 2**20


class Budget:
    """A semaphore that counts bytes. A job that needs more than the whole budget runs alone."""

    def __init__(self, total: int) -> None:
        self._total = total
        self.reset()

    def reset(self) -> None:
        """Forget all reservations."""
        self._free = self._total
        self._turnstile = threading.Lock()
        self._released = threading.Condition()

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Wait until `size` bytes are free, and hold them for the length of the block."""
        size = min(size, self._total)
        # A waiting job holds the turnstile, so a stream of smaller ones can't keep it out for ever.
        with self._turnstile, self._released:
            while self._free < size:
                self._released.wait()
            self._free -= size
        try:
            yield
        finally:
            if size > SMALL_JOB and threading.current_thread() is not threading.main_thread():
                _return_freed_memory()
            with self._released:
                self._free += size
                self._released.notify()


def _return_freed_memory() -> None:
    """Make glibc give back what it keeps for each thread, which would otherwise add up to a picture a thread."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


# Two budgets, so that an ordinary photo never waits behind a huge one.
_small, _large = Budget(SMALL_BUDGET), Budget(LARGE_BUDGET)
if hasattr(os, "register_at_fork"):  # the threads that hold reservations don't exist in a child
    os.register_at_fork(after_in_child=_small.reset)
    os.register_at_fork(after_in_child=_large.reset)


def reserve(size: int) -> AbstractContextManager[None]:
    """Wait until this process has room for a job that needs about `size` bytes."""
    return (_small if size <= SMALL_JOB else _large).reserve(size)
