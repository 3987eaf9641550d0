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

from cbir_faiss.ann.training import FaissIndex, Part, Trainer, load
from cbir_faiss.backends.folder.files import map_file, write_whole
from cbir_faiss.backends.folder.header import AnnRecord
from cbir_faiss.vectors.rows import RowFormat, Rows

ADD_ROWS = 2048
log = logging.getLogger(__name__)


class AnnFiles:
    """The FAISS indexes that one `AnnRecord` record names. Each is opened when first needed."""

    def __init__(
        self, folder: Path, record: AnnRecord, row_format: RowFormat, rows: Rows, live: NDArray[np.bool_]
    ) -> None:
        self.record, self._row_format = record, row_format
        self._rows, self._live = rows[: record.covered], live[: record.covered]
        self._paths = {part: folder / f"{record.name}-{number}.faiss" for number, part in enumerate(record.parts)}
        # Mapped at once, as the next commit may delete them.
        self._maps = {part: map_file(path) for part, path in self._paths.items()}
        self._loaded: dict[Part, tuple[FaissIndex, mmap.mmap | None]] = {}
        self._lock = threading.Lock()

    @property
    def all_present(self) -> bool:
        return all(self._maps.values())

    def holding(self, names: Iterable[str]) -> FaissIndex:
        """Return the smallest index that has all the named descriptors."""
        part = next(filter(set(names).issubset, self._paths))
        loaded = self._loaded.get(part)
        if not loaded or _is_cut(loaded[1]):
            with self._lock:
                if self._loaded.get(part) is loaded:
                    self._loaded[part] = self._load(part) or (self._remake(part), None)
        return self._loaded[part][0]

    def repair(self) -> list[str]:
        """Make again each file that is lost or damaged, and return their names."""
        broken = [part for part, path in self._paths.items() if not _is_sound(path, map_file(path))]
        for part, index in self._train(broken):
            self._save(part, index)
        return [self._paths[part].name for part in broken]

    def extend(self, earlier: "AnnFiles") -> None:
        """Write the files from the `earlier` ones and the rows since."""
        for part in self.record.parts:
            # A copy of our own: adding to an index that another thread searches would crash.
            if loaded := earlier._load(part):
                index, _ = loaded
                index.thaw()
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
            trainer = Trainer(self._row_format, self._rows, slots)
            yield from ((part, self._fill(trainer.train(part))) for part in parts)

    def _fill(self, index: FaissIndex) -> FaissIndex:
        for start in range(len(index), len(self._rows), ADD_ROWS):
            index.add(self._rows[start : start + ADD_ROWS])
        return index

    def _save(self, part: Part, index: FaissIndex) -> None:
        import faiss

        inner, arrays = index.freeze()
        body, others = faiss.serialize_index(inner).data, io.BytesIO()
        np.savez(others, allow_pickle=False, **arrays)
        chunks = [body, others.getbuffer(), memoryview(len(body).to_bytes(8))]
        write_whole(self._paths[part], [*chunks, _seal(self._paths[part], chunks)])

    def _load(self, part: Part) -> "tuple[FaissIndex, mmap.mmap] | None":
        import faiss

        path = self._paths[part]
        for mapped in (self._maps[part], map_file(path)):  # another process may have made it again
            if mapped and _is_sound(path, mapped):
                length = int.from_bytes(mapped[-24:-16])
                body = np.frombuffer(mapped, np.uint8, length)
                inner = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(body), length))
                inner.referenced_objects = [body]  # it searches the file's own pages, which processes share
                with np.load(io.BytesIO(mapped[length:-24])) as others:
                    return load(self._row_format, part, inner, dict(others)), mapped
        return None


def _seal(path: Path, chunks: Iterable[memoryview]) -> bytes:
    hasher = xxhash.xxh3_128(path.name.encode())  # with the name, so that no other index's file passes
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.digest()


def _is_cut(mapped: mmap.mmap | None) -> bool:
    """Touching a mapped page beyond the end of its file would kill the process."""
    return mapped is not None and mapped.size() < len(mapped)


def _is_sound(path: Path, mapped: mmap.mmap | None) -> bool:
    return bool(mapped and mapped.size() == len(mapped) and _seal(path, [memoryview(mapped)[:-16]]) == mapped[-16:])
