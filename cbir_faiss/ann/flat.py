"""The FAISS index of one short Euclidean descriptor, such as a set of moments. Its answers are exact."""

from collections.abc import Iterable, Sequence
from typing import Self

import faiss
import numpy as np

from cbir_faiss.ann.interface import AnnIndex, Arrays, Faiss
from cbir_faiss.ann.projection import training_sample
from cbir_faiss.ann.rescaling import lift, rescale
from cbir_faiss.vectors.arrays import Doubles, Floats, Rows, Slots
from cbir_faiss.vectors.metrics.column import Column

# Float32 rounding moves a result by less than this share of Σ w(x² + q²), for up to 32 components.
ROUNDING = 2e-5


class FlatIndex(AnnIndex):
    def __init__(self, column: Column, center: Floats, index: Faiss) -> None:
        self._column, self._center, self._index = column, center, index

    @classmethod
    def train(cls, columns: Sequence[Column], rows: Rows, slots: Slots) -> Self:
        [column] = columns
        # Centered: in float32, x² − 2qx loses small differences. By the median, as dark images lie far out.
        center = np.median(column.unpack(column.of(rows)[training_sample(slots)]), axis=0)
        return cls(column, center, faiss.IndexFlatIP(2 * column.size))

    @classmethod
    def restore(cls, columns: Sequence[Column], index: Faiss, arrays: Arrays) -> Self:
        return cls(columns[0], arrays["center"], index)

    def freeze(self) -> tuple[Faiss, Arrays]:
        return self._index, {"center": self._center}

    def thaw(self) -> None:
        self._index = faiss.deserialize_index(faiss.serialize_index(self._index))

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, rows: Rows) -> None:
        self._index.add(lift(self._points(rows)))

    def lower_bounds(self, query: Rows, components: Doubles | None, count: int) -> Floats:
        """Slots that were not yet added get 0."""
        point = self._points(query)
        largest = 1.0 if components is None else components.max() or 1.0
        weights = np.ones(len(point)) if components is None else components / largest
        # Shrinking both squared terms leaves room for the rounding, however far out a row lies.
        rescaled = -rescale(point, weights)
        rescaled[1::2] *= 1 - ROUNDING
        bounds = np.zeros(count, np.float32)
        known = bounds[: len(self)]
        # Every product is wanted, in order of slot, which `search` would first sort.
        pointers = faiss.swig_ptr(known), faiss.swig_ptr(rescaled), self._index.get_xb()
        faiss.fvec_inner_products_ny(*pointers, len(rescaled), len(known))
        known += np.float32(weights @ np.square(point) * (1 - ROUNDING))
        np.sqrt(known.clip(0, np.inf, out=known), out=known)
        if largest != 1:
            known *= np.float32(largest**0.5)
        return bounds

    def _points(self, rows: Rows) -> Floats:
        points: Floats = self._column.unpack(self._column.of(rows)) - self._center
        return points


def standard_file(dimensions: int, blocks: Iterable[Floats]) -> memoryview:
    """Return the bytes of a plain IndexFlatIP of the lifted points, which any FAISS program can read."""
    index = faiss.IndexFlatIP(2 * dimensions)
    for points in blocks:
        index.add(lift(points))
    return memoryview(faiss.serialize_index(index))
