"""Weights without a rebuild.

FAISS has no weighted metric, but Σ w(x − q)² = Σ w·x² − 2 Σ w·q·x + Σ w·q². So an inner-product index
of (x, x²), searched with (2·w·q, −w), returns the weighted Euclidean order for any weights w.
"""

import numpy as np

from cbir_faiss.vectors.arrays import Floats


def lift(points: Floats) -> Floats:
    """Return what the index stores: x₁, x₁², x₂, x₂², and so on."""
    lifted = np.empty((*points.shape[:-1], 2 * points.shape[-1]), np.float32)
    lifted[..., 0::2] = points
    np.square(points, out=lifted[..., 1::2])
    return lifted


def rescale(points: Floats, weights: np.ndarray) -> Floats:
    """Return the queries whose inner product with a lifted x is Σ w·q² − Σ w(x − q)²."""
    queries = np.empty((*points.shape[:-1], 2 * points.shape[-1]), np.float32)
    queries[..., 0::2] = (weights + weights) * points
    queries[..., 1::2] = -weights
    return queries
