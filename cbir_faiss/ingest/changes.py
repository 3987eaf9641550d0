"""Comparing a folder with the files that the index remembers."""

import os
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from pathlib import Path

from cbir_faiss.backends.folder.entry import File, digest
from cbir_faiss.errors import ImageError
from cbir_faiss.images.sources import read_file
from cbir_faiss.images.walk import Found
from cbir_faiss.text import composed

MOST_IDENTICAL = 100  # identical files that are considered as the source of one rename

Digests = Mapping[str, bytes | None]
"""By id. None stands for a file that can't be read."""


@dataclass
class Changes:
    """Ids, by what has happened to their files."""

    unchanged: list[str] = field(default_factory=list)
    touched: list[str] = field(default_factory=list)
    """The same bytes, with new dates."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The old id of each new one."""
    fresh: list[str] = field(default_factory=list)
    """New or edited, so they must be decoded."""
    gone: list[str] = field(default_factory=list)

    @property
    def recognized(self) -> int:
        """How many files hold bytes that the index knows."""
        return len(self.unchanged) + len(self.touched) + len(self.renamed)


def respellings(found: Mapping[str, Found], known: Mapping[str, File]) -> dict[str, str]:
    """Return the old id of each file whose name is the same but for how its accents are encoded."""
    absent = {composed(id): id for id in filterfalse(str.isascii, known) if id not in found}
    new = sorted(found.keys() - known.keys()) if absent else []
    return {id: old for id in new if (old := absent.pop(composed(id), None))}


def compare(root: Path, found: Mapping[str, Found], known: Mapping[str, File]) -> Changes:
    """Sort the ids by what has happened to them. A file is read only if it has the size of a known one."""
    changes = Changes()
    doubtful: list[str] = []
    for id, file in found.items():
        (changes.unchanged if id in known and _is_unchanged(id, known[id], file) else doubtful).append(id)
    unconfirmed = known.keys() - changes.unchanged
    sizes = {known[id].size for id in unconfirmed}
    digests = _digests(root, {id: found[id] for id in doubtful if found[id].size in sizes})
    changes.touched = [id for id in doubtful if id in known and digests.get(id) == known[id].digest]

    arrivals = sorted(set(doubtful).difference(changes.touched))
    # A file that can't be read may still be in place.
    left = {id: known[id] for id in sorted(unconfirmed.difference(changes.touched)) if digests.get(id, b"") is not None}
    changes.renamed = _renames(arrivals, left, found, digests)
    changes.fresh = [id for id in arrivals if id not in changes.renamed]

    # A file that can't be read may also be a known one of the same size, renamed.
    unread_sizes = {found[id].size for id, value in digests.items() if value is None}
    absent = {id for id in unconfirmed if id not in found}.difference(changes.renamed.values())
    changes.gone = sorted(id for id in absent if known[id].size not in unread_sizes)
    return changes


def _renames(
    arrivals: list[str], left: Mapping[str, File], found: Mapping[str, Found], digests: Digests
) -> dict[str, str]:
    """Pair ids that hold new bytes with the ids that those bytes have `left`."""
    by_digest: dict[bytes, dict[str, None]] = defaultdict(dict)  # each an ordered set
    for id, file in left.items():
        by_digest[file.digest][id] = None
    renamed = {}
    for id in arrivals:
        sources, inode, name = by_digest.get(digests.get(id) or b"", {}), _inode(found[id]), id.rpartition("/")[2]
        # If the old name now holds an unknown picture, this may be a backup that was made before an edit.
        moved = [
            old
            for old in islice(sources, MOST_IDENTICAL)
            if old not in found or digests.get(old) in by_digest or _inode(left[old]) == inode
        ]
        if moved:
            # Among identical files, the inode or else the name tells which one this is.
            renamed[id] = max(moved, key=lambda old: (_inode(left[old]) == inode, old.rpartition("/")[2] == name))
            del sources[renamed[id]]
    return renamed


def _is_unchanged(id: str, known: File, found: Found) -> bool:
    if known.size != found.size or (known.stamp != found.stamp and _times(known) != _times(found)):
        return False
    # Only an id with accents or escapes can come from more than one path.
    return (id.isascii() and "\\" not in id) or known.path == os.fsencode(found.path)


def _times(file: File | Found) -> str:
    """Network drives may renumber inodes, so only this part of a stamp says whether a file has changed."""
    return file.stamp.rpartition(":")[2]


def _inode(file: File | Found) -> str:
    return file.stamp.rpartition(":")[0]


def read_digest(root: Path, file: Found) -> bytes | None:
    """Return the digest of a file, or None if it can't be read."""
    try:
        return digest(read_file(root / file.path))
    except ImageError:
        return None


def _digests(root: Path, files: Mapping[str, Found]) -> Digests:
    ids = list(files)
    batches = (ids[start : start + 64] for start in range(0, len(ids), 64))
    with ThreadPoolExecutor(4) as threads:
        parts = threads.map(lambda batch: {id: read_digest(root, files[id]) for id in batch}, batches)
        return {id: value for part in parts for id, value in part.items()}
