"""Distances between all pairs of two sets of histograms."""

import faiss
import numpy as np

from cbir_faiss.vectors.arrays import Doubles, Rows
from cbir_faiss.vectors.metrics.intersection import FULL


def histogram_distances(queries: Rows, values: Rows) -> Doubles:
    """Return 1 − intersection, with shape (queries, values). It is exact, as float32 holds these whole numbers."""
    apart = faiss.pairwise_distances(queries.astype(np.float32), values.astype(np.float32), faiss.METRIC_L1)
    distances: Doubles = np.divide(apart, 2 * FULL, dtype=np.float64)
    return distances
