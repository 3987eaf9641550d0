"""Keeping a long-running worker's memory flat."""

import ctypes
import gc
import platform
import threading
import time

M_ARENA_MAX = -8
TRIM_SECONDS = 5


def keep_flat() -> None:
    gc.set_threshold(10_000)  # the command line puts collection off, as most commands are short
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_ARENA_MAX, 1)  # with a heap for each thread, each would keep the most that it ever needed

    def trim() -> None:
        """Give back what retraining or a large upload has left free between blocks in use."""
        while True:
            time.sleep(TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=trim, daemon=True).start()
