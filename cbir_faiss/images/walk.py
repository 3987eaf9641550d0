"""Finding the images below a folder."""

import os
from collections import deque
from pathlib import Path
from typing import NamedTuple

from cbir_faiss.errors import InputError

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff"),
    *(".gif", ".bmp", ".avif", ".avifs", ".heic", ".heics", ".heif", ".hif"),
)
SYSTEM_FOLDERS = {"@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information"}


class Found(NamedTuple):
    path: str
    """Below the folder, with forward slashes."""
    size: int
    stamp: str
    """The inode, a colon, and the modification and change times."""


class Listing(NamedTuple):
    files: list[Found]
    """Sorted by path."""
    unreadable: dict[str, str]
    """Files and folders that can't be looked at just now, with the reason."""


def walk(root: Path) -> Listing:
    """List the files with an image's extension, passing over hidden ones.

    Links are followed, but each folder is listed once, under its real path if that lies below `root`.
    """
    listing = Listing([], {})
    try:
        seen = {_identity(folder.stat()) for folder in root.parents}  # a link upwards is a loop
        os.scandir(root).close()
    except OSError as error:
        raise InputError(f"can't read the folder {root}: {error.strerror}.") from error
    waiting = deque([""])
    while waiting:
        below = waiting.popleft()
        try:
            identity = _identity((root / below).stat())
            if identity not in seen:
                seen.add(identity)
                with os.scandir(root / below) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        _visit(entry, below + entry.name, listing, waiting)
        except OSError as error:
            listing.unreadable[below.rstrip("/")] = error.strerror or str(error)
    listing.files.sort()
    return listing


def _visit(entry: os.DirEntry[str], path: str, listing: Listing, waiting: deque[str]) -> None:
    if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
        return
    is_image = is_image_name(path)
    try:
        if entry.is_dir(follow_symlinks=False):
            waiting.appendleft(path + "/")
        elif entry.is_dir():
            waiting.append(path + "/")  # after every real folder
        elif is_image:
            status = entry.stat()
            # The change time catches an edit that keeps the size and restores the modification time.
            stamp = f"{status.st_ino:x}:{status.st_mtime_ns:x}.{status.st_ctime_ns:x}"
            listing.files.append(Found(path, status.st_size, stamp))
        elif entry.is_symlink():
            entry.stat()  # a dead link may be a folder on a drive that is away
    except OSError as error:
        listing.unreadable[path] = error.strerror or str(error)


def is_image_name(path: str) -> bool:
    return path.lower().endswith(EXTENSIONS)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
