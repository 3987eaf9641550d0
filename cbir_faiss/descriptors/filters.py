"""Small image filters in plain NumPy: importing SciPy would take longer than a whole query."""

from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Plane: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Number = TypeVar("Number", bound=np.generic)


def extend(plane: NDArray[Number], margin: int) -> NDArray[Number]:
    """Return the plane with its border repeated `margin` times, as np.pad does more slowly."""
    height, width = plane.shape
    wider = np.empty((height + 2 * margin, width + 2 * margin), plane.dtype)
    rows = wider[margin:-margin]
    rows[:, :margin], rows[:, margin:-margin], rows[:, -margin:] = plane[:, :1], plane, plane[:, -1:]
    wider[:margin], wider[-margin:] = rows[0], rows[-1]
    return wider


def smooth(plane: Plane) -> Plane:
    """Return the plane under the binomial filter 1 4 6 4 1, a Gaussian of σ = 1, with a margin of 1."""
    wider = extend(plane, 3)
    # Adding neighbors four times makes the filter; on the flattened plane each sum is one tight loop.
    flat, stride = wider.ravel(), wider.shape[1]
    for step in (1, stride) * 4:
        flat = flat[:-step] + flat[step:]
    wider.ravel()[: flat.size] = flat
    return wider[:-4, :-4] * np.float32(1 / 256)
