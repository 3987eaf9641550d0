"""The FAISS index of one short Euclidean descriptor, such as a set of moments. Its answers are exact."""

from collections.abc import Mapping
from typing import Any, Self

import faiss
import numpy as np

from cbir_faiss.ann.rescaling import lift, rescale
from cbir_faiss.ranking.weighting import Doubles, Floats
from cbir_faiss.vectors.rows import Column, Rows

# Float32 rounding moves a result by less than this share of Σ w(x² + q²), for up to 32 components.
ROUNDING = 2e-5


class FlatIndex:
    def __init__(self, column: Column, arrays: Mapping[str, np.ndarray], index: faiss.IndexFlatIP) -> None:
        self._column = column
        self._center = arrays["center"]
        self._index = index

    @classmethod
    def train(cls, column: Column, sample: Rows) -> Self:
        # Centered: in float32, x² − 2qx loses small differences. By the median, as dark images lie far out.
        center = np.median(column.unpack(column.of(sample)), axis=0)
        return cls(column, {"center": center}, faiss.IndexFlatIP(2 * column.size))

    def freeze(self) -> tuple[Any, Mapping[str, np.ndarray]]:
        """Return what to store."""
        return self._index, {"center": self._center}

    def thaw(self) -> None:
        """Copy the vectors out of the file that they may be mapped from, so that more can be added."""
        self._index = faiss.deserialize_index(faiss.serialize_index(self._index))

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, rows: Rows) -> None:
        self._index.add(lift(self._points(rows)))

    def lower_bounds(self, query: Rows, components: Doubles | None, count: int) -> Floats:
        """Return at most the distance of each of the first `count` rows; 0 for those not yet added."""
        point = self._points(query)
        largest = 1.0 if components is None else components.max() or 1.0
        weights = np.ones(len(point)) if components is None else components / largest
        # Shrinking both squared terms leaves room for the rounding, however far out a row lies.
        rescaled = -rescale(point, weights)
        rescaled[1::2] *= 1 - ROUNDING
        bounds = np.zeros(count, np.float32)
        known = bounds[: len(self)]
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
