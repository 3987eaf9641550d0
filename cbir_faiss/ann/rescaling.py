"""Weights without a rebuild.

FAISS has no weighted metric, but Σ w(x − q)² = Σ w·x² − 2 Σ w·q·x + Σ w·q². So an inner-product index
of (x, x²), searched with (2·w·q, −w), returns the weighted Euclidean order for any weights w.

Squares overstate large differences beside L1 distance, and so hide an image that is close by some descriptors and far
by others. A cosine term makes small differences count for more, and it splits in the same way:
cos f(x − q) = cos fx·cos fq + sin fx·sin fq.
"""

from typing import NamedTuple

import numpy as np

from cbir_faiss.vectors.arrays import Floats


class Cosines(NamedTuple):
    """Each coordinate's a and f, for the distance (x − q)² + a·(1 − cos f(x − q))."""

    amplitudes: Floats
    frequencies: Floats


def lift(points: Floats, cosines: Cosines | None = None) -> Floats:
    """Return what the index stores: for each coordinate in turn x and x², and with `cosines`, a·cos fx and a·sin fx."""
    lifted = _terms(points, cosines)
    lifted[..., 0] = points
    np.square(points, out=lifted[..., 1])
    if cosines:
        lifted[..., 2:] *= cosines.amplitudes[:, None]
    return lifted.reshape(*points.shape[:-1], -1)


def rescale(points: Floats, weights: np.ndarray, cosines: Cosines | None = None) -> Floats:
    """Return the queries whose inner product with a lifted x is a constant less the weighted distance."""
    queries = _terms(points, cosines)
    np.add(points, points, out=queries[..., 0])
    queries[..., 1] = -1
    flat = queries.reshape(*points.shape[:-1], -1)
    flat *= weights.repeat(queries.shape[-1])
    return flat


def _terms(points: Floats, cosines: Cosines | None) -> Floats:
    """Return room for each coordinate's terms, with the cosine and the sine filled in."""
    terms = np.empty((*points.shape, 4 if cosines else 2), np.float32)
    if cosines:
        phases = points * cosines.frequencies
        terms[..., 2], terms[..., 3] = np.cos(phases), np.sin(phases)
    return terms
