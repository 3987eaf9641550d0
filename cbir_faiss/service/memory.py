"""Allocator settings for a long-running worker. Only `serve` applies them, as they affect the whole process."""

import ctypes
import gc
import platform
import threading
import time

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8

LARGEST_REUSED_BLOCK = 30 * 2**20
TRIM_SECONDS = 5


def tune_allocator() -> None:
    """Reuse memory from one request to the next, and give back what stays unused."""
    gc.set_threshold(10_000)  # the command line sets a far higher one, which suits only short commands
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # With an arena for each thread, every arena would keep the most memory that it ever needed.
    libc.mallopt(M_ARENA_MAX, 1)
    # By default large arrays go back to the system when freed, and each search would fault their pages in again.
    libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK)
    libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED_BLOCK)

    def trim() -> None:
        """Give back the gaps that retraining or a large upload leaves between blocks in use."""
        while True:
            time.sleep(TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=trim, daemon=True).start()
