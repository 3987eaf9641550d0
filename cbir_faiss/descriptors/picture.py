"""One image at a working size, with the intermediate results that descriptors share."""

from collections.abc import Callable, Hashable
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


def intensity(picture: Picture) -> NDArray[np.float32]:
    """Return (R + G + B) / 3, in 0..255."""
    rgb = picture.rgb
    return (rgb[..., 0].astype(np.float32) + rgb[..., 1] + rgb[..., 2]) / np.float32(3)
