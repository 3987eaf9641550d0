"""Gaussian smoothing in plain NumPy: importing SciPy would take longer than a whole query."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.descriptors.planes import padded

Plane: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]


def smooth(plane: Plane) -> Plane:
    """Return the plane under the binomial filter 1 4 6 4 1, a Gaussian of σ = 1, with a margin of 1."""
    wider = padded(plane, 3)
    # Adding neighbors four times makes the filter; on the flattened plane each sum is one tight loop.
    flat, stride = wider.ravel(), wider.shape[1]
    for step in (1, stride) * 4:
        flat = flat[:-step] + flat[step:]
    wider.ravel()[: flat.size] = flat
    return wider[:-4, :-4] * np.float32(1 / 256)
