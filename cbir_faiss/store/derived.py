"""The FAISS indexes on disk. They are made from the rows, so a lost or damaged one is made again.

A file is FAISS's own bytes, the other arrays as .npz, the length of the first part, and a digest.
"""

import io
import logging
import mmap
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from cbir_faiss.features.layout import Layout, Rows
from cbir_faiss.search.parts import FAISS_BYTES, FaissIndex, Part, Trainer, load
from cbir_faiss.store.files import map_file, write_whole
from cbir_faiss.store.state import Derived

ADD_ROWS = 2048
SLOW_BYTES = 20 * 2**20  # to load
log = logging.getLogger(__name__)


class DerivedIndexes:
    """The FAISS indexes that one `Derived` record names. Each is loaded when first needed."""

    def __init__(self, folder: Path, record: Derived, layout: Layout, rows: Rows, live: NDArray[np.bool_]) -> None:
        self.record, self._layout = record, layout
        self._rows, self._live = rows[: record.covered], live[: record.covered]
        self._paths = {part: folder / f"{record.name}-{number}.faiss" for number, part in enumerate(record.parts)}
        # Mapped at once, as the next commit may delete them.
        self._maps = {part: map_file(path) for part, path in self._paths.items()}
        self._loaded: dict[Part, FaissIndex] = {}
        self._lock = threading.Lock()

    @property
    def all_present(self) -> bool:
        return all(self._maps.values())

    def holding(self, names: Iterable[str]) -> FaissIndex:
        """Return the smallest index that has all the named descriptors."""
        part = self._smallest(names)
        if part not in self._loaded:
            with self._lock:
                if part not in self._loaded:
                    index = self._load(part)
                    self._loaded[part] = self._remake(part) if index is None else index
        return self._loaded[part]

    def preload(self, names: Iterable[str]) -> None:
        part = self._smallest(names)
        if part not in self._loaded and len(self._maps[part] or b"") > SLOW_BYTES and not self._lock.locked():
            import faiss  # noqa: F401 - here, as importing would only contend with the caller

            threading.Thread(target=self.holding, args=[part]).start()

    def _smallest(self, names: Iterable[str]) -> Part:
        return next(filter(set(names).issubset, self._paths))

    def repair(self) -> list[str]:
        """Make again each file that is lost or damaged, and return their names."""
        broken = [part for part, path in self._paths.items() if not _is_sound(path, map_file(path))]
        for part, index in self._train(broken):
            self._save(part, index)
        return [self._paths[part].name for part in broken]

    def extend(self, earlier: "DerivedIndexes") -> None:
        """Write the files from the `earlier` ones and the rows since."""
        for part in self.record.parts:
            # A copy of our own: adding to an index that another thread searches would crash.
            if (index := earlier._load(part)) is not None:
                self._save(part, self._fill(index))

    def _remake(self, part: Part) -> FaissIndex:
        [(_, index)] = self._train([part])
        try:
            self._save(part, index)
        except OSError as error:
            log.warning("Made %s again, but only in memory: %s", self._paths[part], error.strerror)
        return index

    def _train(self, parts: list[Part]) -> Iterator[tuple[Part, FaissIndex]]:
        if parts:
            slots = self._live.nonzero()[0] if self._live.any() else np.arange(len(self._rows))
            trainer = Trainer(self._layout, self._rows, slots)
            yield from ((part, self._fill(trainer.train(part))) for part in parts)

    def _fill(self, index: FaissIndex) -> FaissIndex:
        for start in range(len(index), len(self._rows), ADD_ROWS):
            index.add(self._rows[start : start + ADD_ROWS])
        return index

    def _save(self, part: Part, index: FaissIndex) -> None:
        arrays = index.arrays()
        body, others = arrays.pop(FAISS_BYTES).data, io.BytesIO()
        np.savez(others, allow_pickle=False, **arrays)
        chunks = [body, others.getbuffer(), memoryview(len(body).to_bytes(8))]
        write_whole(self._paths[part], [*chunks, _seal(self._paths[part], chunks)])

    def _load(self, part: Part) -> "FaissIndex | None":
        path = self._paths[part]
        for mapped in (self._maps[part], map_file(path)):  # another process may have made it again
            if mapped and _is_sound(path, mapped):
                length = int.from_bytes(mapped[-24:-16])
                with np.load(io.BytesIO(mapped[length:-24])) as others:
                    return load(self._layout, part, {**others, FAISS_BYTES: np.frombuffer(mapped, np.uint8, length)})
        return None


def _seal(path: Path, chunks: Iterable[memoryview]) -> bytes:
    hasher = xxhash.xxh3_128(path.name.encode())  # with the name, so that no other index's file passes
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.digest()


def _is_sound(path: Path, mapped: mmap.mmap | None) -> bool:
    return bool(mapped and mapped.size() == len(mapped) and _seal(path, [memoryview(mapped)[:-16]]) == mapped[-16:])
