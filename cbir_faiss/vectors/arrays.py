"""The types of arrays that the layers exchange, and small operations on them."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.uint16]
"""Stored vectors: one row for each image, or some columns of those rows."""
Slots: TypeAlias = NDArray[np.int64]
"""Numbers that stand for images within one snapshot."""
Features: TypeAlias = Mapping[str, ArrayLike]
"""One image's vectors, by descriptor name."""

Item = TypeVar("Item", bound=np.generic)


def batches(items: NDArray[Item], size: int) -> Iterator[NDArray[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def is_among(slots: Slots, ordered: Slots) -> Mask:
    """Return which of the slots occur in a sorted array. For a few slots, this is far quicker than `np.isin`."""
    if not len(ordered):
        return np.zeros(len(slots), bool)
    found: Mask = ordered.take(ordered.searchsorted(slots), mode="clip") == slots
    return found


def squared_distances(left: Floats, right: Floats) -> Floats:
    """Return the squared Euclidean distance of every pair of points."""
    products: Floats = left @ right.T
    products *= -2
    products += np.vecdot(left, left)[:, None]
    products += np.vecdot(right, right)
    np.abs(products, out=products)  # rounding can dip below 0
    return products
