"""Finding the images below a folder."""

import fnmatch
import os
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cbir_faiss.errors import InputError
from cbir_faiss.images.names import (
    RAW_EXTENSIONS,
    UNREAD_EXTENSIONS,
    extension,
    is_system_folder,
    readable_extensions,
)


class Found(NamedTuple):
    """An image file, with what is needed to notice that it has changed."""

    path: str
    """Below the folder, with forward slashes."""
    size: int
    stamp: str
    """The inode, a colon, and the modification and change times."""


class Listing(NamedTuple):
    """What a walk found."""

    files: list[Found]
    """Sorted by path."""
    unreadable: dict[str, str]
    """Files and folders that can't be looked at just now, with the reason."""
    left_out: Counter[str]
    """How many picture files have each extension that isn't read, such as ".jxl"."""


class Exclusions:
    """Decides which paths below `root` a walk passes over: hidden ones, system folders, and those that match a glob.

    A glob with no slash matches a file's or a folder's name at any depth. Any other matches the path from `root`.
    A final slash matches folders only, `*` also matches slashes, and `**/` may match nothing.
    """

    def __init__(self, root: Path, globs: Iterable[str] = ()) -> None:
        self._root_name = Path(os.path.realpath(root)).name
        self._names: list[re.Pattern[str]] = []
        self._paths: list[re.Pattern[str]] = []
        for given in globs:
            glob = unicodedata.normalize("NFC", given).replace(os.sep, "/")
            patterns = self._paths if "/" in glob.rstrip("/") else self._names
            glob = glob.removeprefix("./").removeprefix("/")
            # The last form is for a name that has brackets, such as "[2019] Rome".
            forms = {glob, glob.removeprefix("**/"), glob.replace("**/", ""), glob.replace("[", "[[]")}
            patterns.extend(re.compile(fnmatch.translate(form)) for form in forms)

    def covers(self, path: str) -> bool:
        """Tell whether the file at `path` is passed over, itself or with one of the folders above it."""
        folders = (path[:end] for end, character in enumerate(path) if character == "/")
        return self.matches(path, is_folder=False) or any(self.matches(folder, is_folder=True) for folder in folders)

    def matches(self, path: str, is_folder: bool) -> bool:
        """Tell whether `path` itself is passed over, whatever holds for the folders above it."""
        above, _, name = path.rpartition("/")
        if name.startswith(".") or (is_folder and is_system_folder(name, above or self._root_name)):
            return True
        endings = ("", "/") if is_folder else ("",)
        return any(
            pattern.match(unicodedata.normalize("NFC", text) + ending)
            for patterns, text in ((self._names, name), (self._paths, path))
            for pattern in patterns
            for ending in endings
        )


def walk(root: Path, exclude: Iterable[str] = ()) -> Listing:
    """List the files below `root` that have an image's extension.

    Links are followed, but each folder is listed once, under its real path if that lies below `root`.

    Args:
        root: The folder.
        exclude: Globs of files and folders to pass over, as `Exclusions` reads them.

    Raises:
        InputError: `root` itself can't be read.
    """
    try:
        seen = {_identity(folder.stat()) for folder in root.parents}  # a link upwards is a loop
        os.scandir(root).close()
    except OSError as error:
        raise InputError(f"can't read the folder {root}: {error.strerror}.") from error
    visitor = _Visitor(Exclusions(root, exclude))
    while visitor.waiting:
        below = visitor.waiting.popleft()
        try:
            identity = _identity((root / below).stat())
            if identity not in seen:
                seen.add(identity)
                with os.scandir(root / below) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        visitor.visit(entry, below + entry.name)
        except OSError as error:
            visitor.listing.unreadable[below.rstrip("/")] = error.strerror or str(error)
    visitor.listing.files.sort()
    return visitor.listing


class _Visitor:
    """Sorts folder entries into a listing and a queue of folders still to be listed."""

    def __init__(self, exclusions: Exclusions) -> None:
        self.listing = Listing([], {}, Counter())
        self.waiting = deque([""])
        self._exclusions = exclusions
        self._readable = readable_extensions()

    def visit(self, entry: os.DirEntry[str], path: str) -> None:
        if self._exclusions.matches(path, is_folder=False):
            return
        try:
            if entry.is_dir():
                self._visit_folder(entry, path)
            else:
                self._visit_file(entry, path)
        except OSError as error:
            self.listing.unreadable[path] = error.strerror or str(error)

    def _visit_folder(self, entry: os.DirEntry[str], path: str) -> None:
        if self._exclusions.matches(path, is_folder=True):
            return
        if entry.is_symlink():
            self.waiting.append(path + "/")  # after every real folder, so that real paths win
        else:
            self.waiting.appendleft(path + "/")

    def _visit_file(self, entry: os.DirEntry[str], path: str) -> None:
        kind = extension(entry.name)
        if kind in self._readable:
            status = entry.stat()
            # The change time catches an edit that keeps the size and restores the modification time.
            stamp = f"{status.st_ino:x}:{status.st_mtime_ns:x}.{status.st_ctime_ns:x}"
            self.listing.files.append(Found(path, status.st_size, stamp))
        elif kind in UNREAD_EXTENSIONS or kind in RAW_EXTENSIONS:
            self.listing.left_out[kind] += 1
        elif entry.is_symlink() and not self._exclusions.matches(path, is_folder=True):
            entry.stat()  # raises for a dead link, which may be a folder on a drive that is away


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
