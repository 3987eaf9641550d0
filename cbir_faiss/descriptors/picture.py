"""One image at a working size, with the intermediate results that descriptors share."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, TypeVarTuple

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")
Options = TypeVarTuple("Options")


class Picture:
    """Upright sRGB pixels of shape (height, width, 3), and optionally a mask of those that count."""

    def __init__(self, rgb: NDArray[np.uint8], mask: NDArray[np.bool_] | None = None) -> None:
        self.rgb = rgb
        self.mask = mask
        self._results: dict[Hashable, Any] = {}

    def shared(self, compute: Callable[["Picture", *Options], Result], *options: *Options) -> Result:
        """Return `compute(self, *options)`, computed once however many descriptors ask."""
        key = (compute, options)
        if key not in self._results:
            self._results[key] = compute(self, *options)
        result: Result = self._results[key]
        return result


def channels(picture: Picture) -> NDArray[np.uint8]:
    """Return R, G and B as planes, with shape (3, height, width)."""
    return np.ascontiguousarray(picture.rgb.transpose(2, 0, 1))


def levels(picture: Picture) -> NDArray[np.float32]:
    """Return the `channels` as floats, in 0..255."""
    return picture.shared(channels).astype(np.float32)


def intensity(picture: Picture) -> NDArray[np.float32]:
    """Return (R + G + B) / 3, in 0..255."""
    red, green, blue = picture.shared(levels)
    grey: NDArray[np.float32] = (red + green + blue) / np.float32(3)
    return grey


def thinned(picture: Picture, stride: int) -> Picture:
    """Return every `stride`th row and column. They are counted from both ends, so mirroring keeps them."""
    rows, columns = (_kept(length, stride) for length in picture.rgb.shape[:2])
    planes = picture.shared(channels).take(rows, axis=1).take(columns, axis=2)
    return Picture(planes.transpose(1, 2, 0), None if picture.mask is None else picture.mask[rows][:, columns])


@lru_cache(256)
def _kept(length: int, stride: int) -> NDArray[np.intp]:
    places = np.arange(length)
    return np.flatnonzero(np.minimum(places, places[::-1]) % stride == 0)
