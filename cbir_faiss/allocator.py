"""Settings of glibc's malloc. They affect a whole process, so only our own commands and workers apply them."""

import ctypes
import platform
import threading
import time

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8

LARGEST_REUSED_BLOCK = 30 * 2**20
TRIM_SECONDS = 5


def reuse_memory() -> None:
    """By default large arrays go back to the system when freed, and the next ones fault their pages in again."""
    if libc := _glibc():
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED_BLOCK)


def keep_memory_flat() -> None:
    """For a long-running process: give back the gaps that retraining or a large upload leaves between used blocks."""
    if not (libc := _glibc()):
        return
    # With an arena for each thread, every arena would keep the most memory that it ever needed.
    libc.mallopt(M_ARENA_MAX, 1)

    def trim() -> None:
        while True:
            time.sleep(TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=trim, daemon=True).start()


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
