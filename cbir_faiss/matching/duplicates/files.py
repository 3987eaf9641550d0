"""The files behind an index's images, and those of a folder outside it."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.images.sources import read_file
from cbir_faiss.images.walk import walk
from cbir_faiss.vectors.arrays import Slots, batches


@dataclass(frozen=True, eq=False)
class File:
    """One image to compare. An image that was added has no `path`, and `read` gives the index's small copy."""

    id: str
    """For a file outside the index, its path."""
    path: Path | None
    status: os.stat_result | None
    size: tuple[int, int] | None
    """In pixels, or None for a file outside the index."""
    read: Callable[[], bytes]
    """Raises ImageError if the file has gone, or has changed since it was indexed."""

    @property
    def is_outside(self) -> bool:
        return self.size is None

    @property
    def length(self) -> int:
        return self.status.st_size if self.status else 0

    @property
    def is_link(self) -> bool:
        return self.path is not None and self.path.is_symlink()

    @property
    def seniority(self) -> tuple[bool, bool, bool, float, int, str]:
        """Of two equal pictures, the one for which this is less is kept: a real file, then the older one."""
        modified = self.status.st_mtime if self.status else 0
        return self.is_outside, self.path is None, self.is_link, modified, len(self.id), self.id


def indexed_files(snapshot: Snapshot, slots: Slots) -> Iterator[File]:
    """Yield the files of the images at `slots`, including those that have gone."""
    for some in batches(slots, 4096):
        for record in snapshot.records(some):
            path = snapshot.path(record.id)
            size = record.width, record.height
            yield File(record.id, path, _status(path), size, partial(snapshot.content, record.id))


def outside_files(folder: Path, left_out: dict[str, str]) -> list[File]:
    """Return the image files below `folder`, and note in `left_out` what can't be looked at."""
    listing = walk(folder)
    left_out.update({str(folder / path): reason for path, reason in listing.unreadable.items()})
    for extension, count in listing.left_out.items():
        left_out[str(folder / "**" / f"*{extension}")] = f"this kind of file can't be read ({count:,} of them)"
    paths = [folder / found.path for found in listing.files]
    return [File(str(path), path.absolute(), _status(path), None, partial(read_file, path)) for path in paths]


def one_name_each(files: list[File], left_out: dict[str, str]) -> list[File]:
    """Drop the further names of each file: deleting a link's target as its duplicate would lose the picture."""
    named: dict[object, File] = {}
    for file in sorted(files, key=lambda file: file.seniority):
        # Some network file systems give every file the inode 0.
        identity = file.status and file.status.st_ino and (file.status.st_dev, file.status.st_ino)
        first = named.setdefault(identity or (file.path.resolve() if file.path else file.id), file)
        if first is not file and file.is_outside:
            left_out[file.id] = f"it is the same file as {first.id}"
    return sorted(named.values(), key=lambda file: file.id)


def _status(path: Path | None) -> os.stat_result | None:
    try:
        return path.stat() if path else None
    except OSError:
        return None  # reading it will give the reason
