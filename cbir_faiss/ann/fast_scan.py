"""The FAISS index that shortlists by histograms and other long descriptors."""

from collections.abc import Mapping
from typing import Any, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.ann import ivf
from cbir_faiss.ann.projection import TRAINING_ROWS, Projection
from cbir_faiss.ann.rescaling import lift, rescale
from cbir_faiss.backends.interface import Slots, batches
from cbir_faiss.ranking.weighting import Floats, Weighting
from cbir_faiss.vectors.rows import Rows

BITS = 4


class FastScanIndex:
    """Four bits for each pair (x, x²), so that one table look-up gives a coordinate's w(x − q)²."""

    def __init__(self, projection: Projection, index: Any) -> None:
        self._projection, self._index = projection, index
        self._has_cells = hasattr(index, "nlist")

    @classmethod
    def train(cls, projection: Projection, sample: Rows, cell_count: int) -> Self:
        points = np.concatenate(
            [projection.points(sample[at]) for at in batches(np.arange(len(sample)), TRAINING_ROWS)]
        )
        if cell_count:
            index = ivf.make_index(points, cell_count, BITS)
        else:
            dimensions = projection.dimensions
            index = faiss.IndexPQFastScan(2 * dimensions, dimensions, BITS, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(lift(_levels(points[:TRAINING_ROWS])).ravel(), index.pq.centroids)
        index.is_trained = True
        return cls(projection, index)

    def freeze(self) -> tuple[Any, Mapping[str, np.ndarray]]:
        """Return what to store. Nothing more can be added until `thaw`."""
        if self._has_cells:
            ivf.freeze(self._index)
        return self._index, self._projection.arrays()

    def thaw(self) -> None:
        if self._has_cells:
            ivf.thaw(self._index)

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, rows: Rows) -> None:
        points = self._projection.points(rows)
        if self._has_cells:
            ivf.add(self._index, points)
        else:
            self._index.add(lift(points))

    def search(
        self, weighting: Weighting, queries: Rows, size: int, allowed: NDArray[np.uint8] | None, count: int
    ) -> list[Slots]:
        """Return each query's shortlist, best first. `allowed` has a bit for each of the `count` that may be in it."""
        weights = self._projection.weights(weighting)
        selector = None if allowed is None else faiss.IDSelectorBitmap(allowed)
        if self._has_cells:
            parameters = ivf.parameters(self._index, weights, size, count, selector)
        else:
            parameters = selector and faiss.SearchParameters(sel=selector)
        rescaled = rescale(self._projection.points(queries), weights)
        scores, found = np.empty((len(queries), size), np.float32), np.empty((len(queries), size), np.int64)
        # Past FAISS's Python wrapper, whose checks take a fifth as long as the search.
        point = faiss.swig_ptr
        self._index.search_c(len(queries), point(rescaled), size, point(scores), point(found), parameters)
        return [slots if slots[-1] >= 0 else slots[slots >= 0] for slots in found]


def _levels(points: Floats) -> Floats:
    """Return each coordinate's 16 levels: half-way between holding equal shares and being evenly spaced."""
    steps, ordered = (np.arange(2**BITS) + 0.5) / 2**BITS, np.sort(points.T, axis=1)
    low, high = ordered[:, len(points) // 1000, None], ordered[:, -1 - len(points) // 1000, None]
    levels: Floats = (ordered[:, (steps * len(points)).astype(int)] + low + steps * (high - low)) / 2
    return levels
