"""The FAISS indexes on disk. They are made from the rows, so a lost or damaged one is rebuilt.

A file is a serialized index, followed by a digest of it and of the file's name.
"""

import logging
import mmap
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import xxhash

from cbir_faiss.ann.groups import Group, index_class
from cbir_faiss.ann.interface import AnnIndex
from cbir_faiss.backends.folder.catalog import CATALOG
from cbir_faiss.backends.folder.files import map_file, write_whole
from cbir_faiss.backends.folder.header import AnnHeader
from cbir_faiss.vectors.arrays import Mask, Rows
from cbir_faiss.vectors.rows import RowFormat

ADD_ROWS = 2048
DIGEST_BYTES = 16
log = logging.getLogger(__name__)


class AnnFiles:
    """The FAISS indexes that one `AnnHeader` names. Each is opened when first needed."""

    def __init__(self, folder: Path, header: AnnHeader, row_format: RowFormat, rows: Rows, live: Mask) -> None:
        self.header = header
        self._rows, self._live = rows[: header.covered], live[: header.covered]
        self._columns = {group: [row_format.columns[name] for name in group] for group in header.groups}
        self._paths = {group: folder / f"{header.name}-{number}.faiss" for number, group in enumerate(header.groups)}
        # Mapped at once, as the next commit may delete them.
        self._maps = {group: map_file(path) for group, path in self._paths.items()}
        self._loaded: dict[Group, tuple[AnnIndex, mmap.mmap | None]] = {}
        self._lock = threading.Lock()

    @property
    def all_present(self) -> bool:
        """Whether every file was there to be mapped."""
        return all(self._maps.values())

    def holding(self, names: Iterable[str]) -> AnnIndex:
        """Return the smallest index that has all the named descriptors."""
        group = next(filter(set(names).issubset, self._paths))
        loaded = self._loaded.get(group)
        if not loaded or _is_cut(loaded[1]):
            with self._lock:
                if self._loaded.get(group) is loaded:
                    self._loaded[group] = self._load(group) or (self._rebuild(group), None)
        return self._loaded[group][0]

    def repair(self) -> list[str]:
        """Rebuild each file that is lost or damaged, and return their names."""
        broken = [group for group, path in self._paths.items() if not _is_sound(path, map_file(path))]
        for group in broken:
            self._save(group, self._train(group))
        return [self._paths[group].name for group in broken]

    def sound_files(self) -> Iterator[tuple[str, memoryview]]:
        """Yield the name and content of each file that is intact, even if a later commit has deleted it."""
        for group, path in self._paths.items():
            if mapped := self._sound_map(group):
                yield path.name, memoryview(mapped)

    def extend(self, earlier: "AnnFiles") -> None:
        """Write the files by adding the newer rows to the `earlier` ones."""
        for group in self.header.groups:
            # A copy of our own: adding to an index that another thread searches would crash.
            if loaded := earlier._load(group):
                index, _ = loaded
                index.thaw()
                self._save(group, self._fill(index))

    def _rebuild(self, group: Group) -> AnnIndex:
        index = self._train(group)
        try:
            self._save(group, index)
        except OSError as error:
            log.warning("Rebuilt %s, but only in memory: %s", self._paths[group], error.strerror)
        return index

    def _train(self, group: Group) -> AnnIndex:
        columns = self._columns[group]
        slots = self._live.nonzero()[0] if self._live.any() else np.arange(len(self._rows))
        return self._fill(index_class(columns[0]).train(columns, self._rows, slots))

    def _fill(self, index: AnnIndex) -> AnnIndex:
        for start in range(len(index), len(self._rows), ADD_ROWS):
            index.add(self._rows[start : start + ADD_ROWS])
        return index

    def _save(self, group: Group, index: AnnIndex) -> None:
        from cbir_faiss.ann.serialization import serialize

        path, chunks = self._paths[group], serialize(index)
        self._maps[group] = None  # Windows can't replace a file that is mapped
        write_whole(path, [*chunks, _digest(path, chunks)], like=path.with_name(CATALOG))

    def _load(self, group: Group) -> "tuple[AnnIndex, mmap.mmap] | None":
        from cbir_faiss.ann.serialization import deserialize

        mapped = self._sound_map(group)
        return (deserialize(self._columns[group], memoryview(mapped)[:-DIGEST_BYTES]), mapped) if mapped else None

    def _sound_map(self, group: Group) -> mmap.mmap | None:
        path = self._paths[group]
        maps = self._maps[group], map_file(path)  # another process may have made it again
        return next((mapped for mapped in maps if _is_sound(path, mapped)), None)


def _digest(path: Path, chunks: Iterable[memoryview]) -> bytes:
    hasher = xxhash.xxh3_128(path.name.encode())  # with the name, so that no other index's file passes
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.digest()


def _is_cut(mapped: mmap.mmap | None) -> bool:
    """Tell whether the file has shrunk. Touching a mapped page beyond its end would kill the process."""
    return mapped is not None and mapped.size() < len(mapped)


def _is_sound(path: Path, mapped: mmap.mmap | None) -> bool:
    """Tell whether the file is whole and matches its digest."""
    if not mapped or mapped.size() != len(mapped):
        return False
    return _digest(path, [memoryview(mapped)[:-DIGEST_BYTES]]) == mapped[-DIGEST_BYTES:]
