"""Writing files so that they survive a crash, noticing when they change, and mapping them."""

import mmap
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeAlias

from cbir_faiss.backends.header import fresh_name

Stamp: TypeAlias = tuple[int, ...]
"""A file's device and inode, then its size and time of modification. Empty if there is no such file."""


def stamp_of(path: str | Path, dir_fd: int | None = None) -> Stamp:
    """Return a value that changes when the file is written, or when the path leads to another file."""
    try:
        status = os.stat(path, dir_fd=dir_fd)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def identity(stamp: Stamp) -> Stamp:
    """Return the part of a stamp that stays the same when the file is written or moved."""
    return stamp[:2]


def sync(file: IO[bytes]) -> None:
    """Make what was written to a file durable."""
    file.flush()
    _sync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable. Windows has no call for it."""
    if sys.platform != "win32":
        handle = os.open(folder, os.O_RDONLY)
        try:
            _sync(handle)
        finally:
            os.close(handle)


def _sync(handle: int) -> None:
    os.fsync(handle)
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves the data in the drive's own cache. Some file systems don't offer more.
        with suppress(OSError):
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)


def copy_access(source: Path, target: Path) -> None:
    """Give `target` the permissions, group and owner of `source`, as far as this user may."""
    with suppress(OSError):
        wanted, found = source.stat(), target.lstat()
        if stat.S_ISREG(found.st_mode) and wanted.st_mode != found.st_mode:
            target.chmod(stat.S_IMODE(wanted.st_mode))
        if sys.platform != "win32" and (wanted.st_uid, wanted.st_gid) != (found.st_uid, found.st_gid):
            os.chown(target, wanted.st_uid if os.geteuid() == 0 else -1, wanted.st_gid, follow_symlinks=False)


def write_whole(path: Path, chunks: Iterable[bytes | memoryview], like: Path | None = None) -> None:
    """Put a complete file in place, or none. Programs that mapped an older one keep it.

    The file gets the permissions of `like`, if that is given.
    """
    partial = path.with_name(f"{path.name[:40]}.{fresh_name()}.partial")
    try:
        with partial.open("wb") as file:
            if like:
                copy_access(like, partial)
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
    """Ask the disk for all these ranges at once. Page faults would fetch them in turn, each with much around it."""
    with suppress(AttributeError, OSError):  # it is only a hint, and Windows has no such call
        for start in starts:
            lead = start % mmap.PAGESIZE
            mapped.madvise(mmap.MADV_WILLNEED, start - lead, lead + length)
