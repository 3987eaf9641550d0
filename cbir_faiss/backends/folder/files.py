"""Writing files so that they survive a crash, and mapping them."""

import mmap
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from cbir_faiss.backends.header import fresh_name


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable. Windows has no call for it, and needs none."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def write_whole(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Put a complete file in place or none. Programs that mapped an older one keep it."""
    partial = path.with_name(f"{fresh_name()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
            sync(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def map_file(path: Path) -> mmap.mmap | None:
    """Map a file for reading, unless it is missing or empty."""
    try:
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (FileNotFoundError, ValueError):
        return None


def prefetch(mapped: mmap.mmap, starts: Iterable[int], length: int) -> None:
    """Ask the disk for all these stretches at once. Unasked, each waits its turn, and brings in far more."""
    with suppress(AttributeError, OSError):  # it is only a hint, and Windows has no such call
        for start in starts:
            lead = start % mmap.PAGESIZE
            mapped.madvise(mmap.MADV_WILLNEED, start - lead, lead + length)
