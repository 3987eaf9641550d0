"""Each point's nearest neighbors among the same points, in about n log n time."""

import faiss
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.vectors.arrays import Floats

LARGEST_SCAN = 5000  # points. Beyond, a graph is quicker.


def neighbor_pairs(points: Floats, neighbors: int, radius: float = np.inf) -> NDArray[np.int64]:
    """Return (n, 2) positions that link each point with its nearest `neighbors` within `radius`."""
    # Equal points are searched as one, or a crowd of them would hide every other neighbor.
    distinct, first, same = np.unique(points, axis=0, return_index=True, return_inverse=True)
    index = faiss.index_factory(points.shape[1], "Flat" if len(distinct) <= LARGEST_SCAN else "HNSW16")
    index.add(distinct)
    distances, found = index.search(distinct, neighbors + 1)
    close = (found >= 0) & (distances <= radius**2)
    near = first[np.column_stack([close.nonzero()[0], found[close]])]
    pairs = np.concatenate([near, np.column_stack([first[same], np.arange(len(points))])])
    distinct_pairs: NDArray[np.int64] = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    return distinct_pairs
