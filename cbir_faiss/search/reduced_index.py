"""The FAISS index that shortlists by histograms and other long descriptors."""

from collections.abc import Mapping
from typing import Any, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.features.layout import Layout, Rows
from cbir_faiss.search.collection import Slots
from cbir_faiss.search.projection import Projection
from cbir_faiss.search.rescaling import lift, rescale
from cbir_faiss.search.weighting import Weighting


class ReducedIndex:
    """Four bits for each pair (x, x²), so that one table look-up gives a coordinate's w(x − q)²."""

    def __init__(self, projection: Projection, index: Any) -> None:
        self._projection = projection
        self._index = index

    @classmethod
    def train(cls, layout: Layout, sample: Rows, total: int) -> Self:
        projection = Projection.train(layout, sample)
        dimensions = projection.dimensions
        index = faiss.IndexPQFastScan(2 * dimensions, dimensions, 4, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.niter = 8
        index.pq.cp.min_points_per_centroid = 1
        points = lift(projection.points(sample))
        index.train(np.resize(points, (max(len(points), 16), points.shape[1])))  # FAISS needs 16
        return cls(projection, index)

    @classmethod
    def load(cls, layout: Layout, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(Projection(layout, arrays), faiss.deserialize_index(arrays["index"]))

    def arrays(self) -> dict[str, np.ndarray]:
        return self._projection.arrays() | {"index": faiss.serialize_index(self._index)}

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, rows: Rows) -> None:
        self._index.add(lift(self._projection.points(rows)))

    def search(
        self, weighting: Weighting, queries: Rows, size: int, allowed: NDArray[np.uint8] | None, count: int
    ) -> list[Slots]:
        """Return each query's shortlist, best first. `allowed` has a bit for each slot that may be in it."""
        rescaled = rescale(*self._projection.weighted(weighting, queries))
        params = None if allowed is None else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(allowed))
        _, found = self._index.search(rescaled, size, params=params)
        return [slots if slots[-1] >= 0 else slots[slots >= 0] for slots in found]
