"""What differs between a folder and the index's memory of it."""

import os
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from cbir_faiss.backends.folder.entry import File, digest
from cbir_faiss.errors import ImageError
from cbir_faiss.images.decode import read_file
from cbir_faiss.images.walk import Found

TWINS = 100  # identical files that are told apart when they move


@dataclass
class Changes:
    """Lists of ids."""

    unchanged: list[str] = field(default_factory=list)
    touched: list[str] = field(default_factory=list)
    """The same bytes under a new stamp."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The old id of each new one."""
    fresh: list[str] = field(default_factory=list)
    """New or edited, so they must be decoded."""
    gone: list[str] = field(default_factory=list)

    @property
    def recognized(self) -> int:
        return len(self.unchanged) + len(self.touched) + len(self.renamed)


def make_id(prefix: str, path: str) -> str:
    """Return the id of a path below a folder. Bytes that aren't UTF-8 become escapes."""
    name = path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
    return f"{prefix}/{name}" if prefix else name


def compare(root: Path, found: Mapping[str, Found], known: Mapping[str, File]) -> Changes:
    """Sort the ids by what has happened to them. It reads only files that may hold known bytes."""
    changes = Changes()
    doubtful: list[str] = []
    for id, file in found.items():
        same = id in known and known[id].size == file.size and _times(known[id]) == _times(file)
        (changes.unchanged if same else doubtful).append(id)
    unsure = known.keys() - changes.unchanged
    sizes = {known[id].size for id in unsure}
    digests = _digests(root, {id: found[id] for id in doubtful if found[id].size in sizes})
    changes.touched = [id for id in doubtful if id in known and digests.get(id) == known[id].digest]

    # Content whose old name no longer holds it may have moved, even to another known name.
    displaced: dict[bytes, dict[str, None]] = defaultdict(dict)
    for id in sorted(unsure.difference(changes.touched)):
        if digests.get(id, b"") is not None:  # one that can't be read may still be in place
            displaced[known[id].digest][id] = None
    for id in sorted(set(doubtful).difference(changes.touched)):
        sources = displaced.get(digests.get(id) or b"", {})
        # Where the old name now holds something new, it may have been copied and then edited in place.
        moved = [
            old
            for old in islice(sources, TWINS)
            if old not in found or digests.get(old) in displaced or _inode(known[old]) == _inode(found[id])
        ]
        if moved:
            name = id.rpartition("/")[2]  # among identical files, the inode or the name tells which this is
            old = max(moved, key=lambda old: (_inode(known[old]) == _inode(found[id]), old.rpartition("/")[2] == name))
            del sources[old]
            changes.renamed[id] = old
        else:
            changes.fresh.append(id)
    # A file that can't be read just now may be one of the same size, renamed.
    unread_sizes = {found[id].size for id, value in digests.items() if value is None}
    absent = known.keys() - found.keys() - set(changes.renamed.values())
    changes.gone = sorted(id for id in absent if known[id].size not in unread_sizes)
    return changes


def _inode(file: File | Found) -> str:
    return file.stamp.rpartition(":")[0]


def _times(file: File | Found) -> str:
    """Network drives may renumber inodes, so only these say whether a file has changed."""
    return file.stamp.rpartition(":")[2]


def _digests(root: Path, files: Mapping[str, Found]) -> dict[str, bytes | None]:
    def of_file(file: Found) -> bytes | None:
        try:
            return digest(read_file(root / file.path))
        except ImageError:
            return None

    ids = list(files)
    batches = (ids[start : start + 64] for start in range(0, len(ids), 64))
    with ThreadPoolExecutor(4) as threads:
        parts = threads.map(lambda batch: {id: of_file(files[id]) for id in batch}, batches)
        return {id: value for part in parts for id, value in part.items()}
