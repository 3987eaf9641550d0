"""The FAISS index that shortlists by histograms and other long descriptors."""

import math
from collections.abc import Mapping
from typing import Any, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.features.layout import Layout, Rows
from cbir_faiss.search.collection import Slots, batches
from cbir_faiss.search.parts import FAISS_BYTES
from cbir_faiss.search.projection import TRAINING_ROWS, Projection
from cbir_faiss.search.rescaling import lift, rescale
from cbir_faiss.search.weighting import Floats, Weighting

BITS = 4
SCANNED_PER_LISTED = 50  # with cells: how many images are scanned for each place on the shortlist


class ReducedIndex:
    """Four bits for each pair (x, x²), so that one table look-up gives a coordinate's w(x − q)².

    A large one is split into cells of like images, and a query scans only the nearest cells. The cells'
    centers are lifted too, so the same rescaled query picks them, under any weights.
    """

    def __init__(self, projection: Projection, index: Any) -> None:
        self._projection, self._index = projection, index
        self._cells: int = getattr(index, "nlist", 0)

    @classmethod
    def train(cls, projection: Projection, sample: Rows, cells: int) -> Self:
        points = np.concatenate(
            [projection.points(sample[at]) for at in batches(np.arange(len(sample)), TRAINING_ROWS)]
        )
        shape = (2 * projection.dimensions, projection.dimensions, BITS, faiss.METRIC_INNER_PRODUCT)
        if cells:
            means = faiss.Kmeans(projection.dimensions, cells, niter=10, min_points_per_centroid=1)
            means.train(points)
            centers = faiss.IndexFlatIP(shape[0])
            centers.add(lift(means.centroids))
            index = faiss.IndexIVFPQFastScan(centers, shape[0], cells, *shape[1:])
            index.by_residual = False
        else:
            index = faiss.IndexPQFastScan(*shape)
        faiss.copy_array_to_vector(lift(_levels(points[:TRAINING_ROWS])).ravel(), index.pq.centroids)
        index.is_trained = True
        return cls(projection, index)

    @classmethod
    def load(cls, layout: Layout, arrays: Mapping[str, np.ndarray]) -> Self:
        # Not deserialize_index, which would copy the codes twice.
        index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(arrays[FAISS_BYTES]), len(arrays[FAISS_BYTES])))
        if hasattr(index, "nlist"):  # the centers are the one thing that still points into those bytes
            _swap_centers(index, faiss.deserialize_index(faiss.serialize_index(index.quantizer)))
        return cls(Projection(layout, arrays), index)

    def arrays(self) -> dict[str, np.ndarray]:
        return self._projection.arrays() | {FAISS_BYTES: faiss.serialize_index(self._index)}

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, rows: Rows) -> None:
        points = self._projection.points(rows)
        if not self._cells:
            self._index.add(lift(points))
            return
        # FAISS would file a vector by its inner product with the centers. It belongs with the nearest.
        centers = self._index.quantizer
        as_query = faiss.LinearTransform(centers.d, centers.d, True)
        faiss.copy_array_to_vector(np.diag(np.tile(np.array([2, 0], np.float32), centers.d // 2)).ravel(), as_query.A)
        faiss.copy_array_to_vector(np.tile(np.array([0, -1], np.float32), centers.d // 2), as_query.b)
        as_query.is_trained = True
        nearest_center = faiss.IndexPreTransform(as_query, centers)
        self._index.quantizer = nearest_center
        try:
            self._index.add(lift(points))
        finally:
            _swap_centers(self._index, centers)

    def search(
        self, weighting: Weighting, queries: Rows, size: int, allowed: NDArray[np.uint8] | None, count: int
    ) -> list[Slots]:
        """Return each query's shortlist, best first. `allowed` has a bit for each of the `count` that may be in it."""
        weights = self._projection.weights(weighting)
        options = {} if allowed is None else {"sel": faiss.IDSelectorBitmap(allowed)}
        params = None
        if self._cells:
            # Cells are compact under equal weights. The less equal, the more of them hold a query's neighbors.
            evenness = float(weights.sum() ** 2 / (weights @ weights)) / len(weights)
            share = min(size * SCANNED_PER_LISTED / count / evenness, 1)
            params = faiss.SearchParametersIVF(nprobe=math.ceil(self._cells * share), **options)
        elif options:
            params = faiss.SearchParameters(**options)
        rescaled = rescale(self._projection.points(queries), weights)
        scores, found = np.empty((len(queries), size), np.float32), np.empty((len(queries), size), np.int64)
        # Past FAISS's Python wrapper, whose checks take a fifth as long as the search.
        point = faiss.swig_ptr
        self._index.search_c(len(queries), point(rescaled), size, point(scores), point(found), params)
        return [slots if slots[-1] >= 0 else slots[slots >= 0] for slots in found]


def _swap_centers(index: Any, centers: Any) -> None:
    """Assigning gives the new centers to FAISS, so Python must free the ones that they replace."""
    replaced, index.quantizer = index.quantizer, centers
    replaced.thisown = True


def _levels(points: Floats) -> Floats:
    """Return each coordinate's 16 levels: half-way between holding equal shares and being evenly spaced."""
    steps, ordered = (np.arange(2**BITS) + 0.5) / 2**BITS, np.sort(points.T, axis=1)
    low, high = ordered[:, len(points) // 1000, None], ordered[:, -1 - len(points) // 1000, None]
    levels: Floats = (ordered[:, (steps * len(points)).astype(int)] + low + steps * (high - low)) / 2
    return levels
