"""The FAISS indexes on disk. They are made from the rows, so a lost or damaged one is made again.

A file is FAISS's own bytes, the other arrays as .npz, the length of the first part, and a digest.
"""

import io
import logging
import mmap
import threading
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
import xxhash
from numpy.typing import NDArray

from cbir_faiss.features.layout import Column, Layout, Rows
from cbir_faiss.search.weighting import is_reduced, is_whole
from cbir_faiss.store.files import map_file, write_whole
from cbir_faiss.store.state import Derived

if TYPE_CHECKING:
    from cbir_faiss.search.reduced_index import ReducedIndex
    from cbir_faiss.search.whole_index import WholeIndex

Part: TypeAlias = Column | None
"""A whole descriptor, or None for all the reduced ones."""
FaissIndex: TypeAlias = "ReducedIndex | WholeIndex"

ADD_ROWS = 4096
log = logging.getLogger(__name__)


class DerivedIndexes:
    """The FAISS indexes that one `Derived` record names. Each is loaded when first needed."""

    def __init__(self, folder: Path, record: Derived, layout: Layout, rows: Rows, live: NDArray[np.bool_]) -> None:
        self.record = record
        self._folder, self._layout = folder, layout
        self._rows, self._live = rows[: record.covered], live[: record.covered]
        self.parts: list[Part] = [column for column in layout.columns.values() if is_whole(column)]
        if any(map(is_reduced, layout.columns.values())):
            self.parts.append(None)
        # Mapped at once, as the next commit may delete them.
        self._maps = {part: map_file(self._path(part)) for part in self.parts}
        self._loaded: dict[Part, FaissIndex] = {}
        self._lock = threading.Lock()

    @property
    def all_present(self) -> bool:
        return all(self._maps.values())

    def reduced(self) -> "ReducedIndex":
        return cast("ReducedIndex", self._get(None))

    def whole(self, column: Column) -> "WholeIndex":
        return cast("WholeIndex", self._get(column))

    def repair(self) -> list[str]:
        """Make again each file that is lost or damaged, and return their names."""
        broken = [part for part in self.parts if self._arrays(part, map_file(self._path(part))) is None]
        for part in broken:
            self._save(part, self._train(part))
        return [self._path(part).name for part in broken]

    def make(self, earlier: "DerivedIndexes | None") -> None:
        """Write the files, by extending the `earlier` ones where that is possible."""
        for part in self.parts:
            # A copy of our own: adding to an index that another thread searches would crash.
            index = earlier._load(part) if earlier else None
            self._save(part, self._train(part) if index is None else self._fill(index))

    def _get(self, part: Part) -> FaissIndex:
        if part not in self._loaded:
            with self._lock:
                if part not in self._loaded:
                    index = self._load(part)
                    self._loaded[part] = self._remake(part) if index is None else index
        return self._loaded[part]

    def _remake(self, part: Part) -> FaissIndex:
        index = self._train(part)
        try:
            self._save(part, index)
        except OSError as error:
            log.warning("Made %s again, but only in memory: %s", self._path(part), error.strerror)
        return index

    def _path(self, part: Part) -> Path:
        return self._folder / f"{self.record.name}-{f'whole{part.start}' if part else 'reduced'}.faiss"

    def _train(self, part: Part) -> FaissIndex:
        from cbir_faiss.search.projection import training_sample
        from cbir_faiss.search.reduced_index import ReducedIndex
        from cbir_faiss.search.whole_index import WholeIndex

        slots = self._live.nonzero()[0] if self._live.sum() >= 64 else np.arange(len(self._rows))
        sample = self._rows[training_sample(slots)]
        return self._fill(
            WholeIndex.train(part, sample) if part else ReducedIndex.train(self._layout, sample, len(slots))
        )

    def _fill(self, index: FaissIndex) -> FaissIndex:
        for start in range(len(index), len(self._rows), ADD_ROWS):
            index.add(self._rows[start : start + ADD_ROWS])
        return index

    def _save(self, part: Part, index: FaissIndex) -> None:
        arrays = index.arrays()
        body, others = arrays.pop("index").data, io.BytesIO()
        np.savez(others, allow_pickle=False, **arrays)
        chunks = [body, others.getvalue(), len(body).to_bytes(8)]
        hasher = self._hasher(part)
        for chunk in chunks:
            hasher.update(chunk)
        write_whole(self._path(part), [*chunks, hasher.digest()])

    def _hasher(self, part: Part) -> xxhash.xxh3_128:
        return xxhash.xxh3_128(self._path(part).name.encode())  # so another index's file doesn't pass

    def _arrays(self, part: Part, mapped: mmap.mmap | None) -> dict[str, np.ndarray] | None:
        if mapped is None or mapped.size() != len(mapped):
            return None
        content = np.frombuffer(mapped, np.uint8)
        hasher = self._hasher(part)
        hasher.update(content[:-16].data)
        if hasher.digest() != mapped[-16:]:
            return None
        length = int.from_bytes(mapped[-24:-16])
        with np.load(io.BytesIO(mapped[length:-24])) as others:
            return {**others, "index": content[:length]}

    def _load(self, part: Part) -> "FaissIndex | None":
        from cbir_faiss.search.reduced_index import ReducedIndex
        from cbir_faiss.search.whole_index import WholeIndex

        arrays = self._arrays(part, self._maps[part]) or self._arrays(part, map_file(self._path(part)))
        if arrays is None:
            return None
        return WholeIndex.load(part, arrays) if part else ReducedIndex.load(self._layout, arrays)
