"""Kernel density estimation on bins: each sample spreads a mass of 1 by a Gaussian of its own width."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def spread(centers: Floats, widths: Floats | None, bins: int, *, wrap: bool = False) -> Floats:
    """Return each sample's mass in each of `bins` equal bins over [0, 1], with shape (samples, bins).

    `widths` are standard deviations; without them each sample falls whole into one bin, as in a
    traditional histogram. With `wrap`, the range is a circle.
    """
    if widths is None:
        index = np.floor(centers * bins).astype(np.intp)
        return np.eye(bins, dtype=np.float32)[index % bins if wrap else index.clip(0, bins - 1)]
    from scipy.special import ndtr

    turns = 3 if wrap else 0
    edges = np.arange(-turns * bins, (turns + 1) * bins + 1) / bins
    mass = np.diff(ndtr((edges - centers[:, None]) / np.clip(widths, 1e-6, 1)[:, None]))
    mass = mass.reshape(len(centers), 2 * turns + 1, bins).sum(axis=1)
    rows: Floats = (mass / mass.sum(axis=1, keepdims=True)).astype(np.float32)
    return rows
