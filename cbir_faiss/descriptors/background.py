"""Find the plain backdrop of a product photo, so that a query can ignore it."""

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.descriptors.kernels import Reals
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.planes import Mask

SAME = 5  # levels of 255 within which a pixel is the backdrop wherever it lies, as through a handle
ALIKE = 18  # levels within which it is the backdrop if that connects it to the border
LIGHTING = 48  # levels by which uneven light may move the backdrop from its median
PLAIN_BORDER = 0.75  # the share of the border that must be backdrop; the object may touch the rest
SMALLEST_BACKDROP = 0.18  # as a share of the picture: less is only a frame around a photo
SMALLEST_OBJECT = 0.005


def without_background(picture: Picture) -> Picture:
    """Return the picture with its object masked, or `picture` itself if it has no plain backdrop."""
    border, from_median = compare_with_border(picture.rgb)
    difference = np.abs(picture.rgb - _gradient(picture.rgb, border & (from_median <= LIGHTING))).max(axis=2)
    alike = difference <= ALIKE
    if alike[border].mean() < PLAIN_BORDER:
        return picture
    outside = _flood(alike & border, alike)
    if outside.mean() < SMALLEST_BACKDROP:
        return picture
    backdrop = outside | (difference <= SAME)
    # The outline's pixels are mixed with the backdrop, but a thin object has no others.
    for mask in (_eroded(~backdrop), ~backdrop):
        if mask.mean() >= SMALLEST_OBJECT:
            return Picture(picture.rgb, mask)
    return picture


def compare_with_border(rgb: NDArray[np.uint8]) -> tuple[Mask, Reals]:
    """Return the border's pixels, and how many levels each pixel differs from their median color."""
    border = np.ones(rgb.shape[:2], np.bool_)
    border[1:-1, 1:-1] = False
    return border, np.abs(rgb - np.median(rgb[border], axis=0).astype(np.float32)).max(axis=2)


def _gradient(rgb: NDArray[np.uint8], bare: Mask) -> Reals:
    """Return the backdrop's color at every pixel: a linear gradient fitted to the `bare` ones."""
    basis = np.dstack([np.ones(bare.shape), *np.indices(bare.shape)])
    colors: Reals = basis @ np.linalg.lstsq(basis[bare], rgb[bare])[0]
    return colors


def _flood(seeds: Mask, allowed: Mask) -> Mask:
    """Return the `allowed` pixels that are connected to a seed."""
    while not np.array_equal(grown := _dilated(seeds, outside=False) & allowed, seeds):
        seeds = grown
    return seeds


def _eroded(mask: Mask) -> Mask:
    return ~_dilated(~mask, outside=True)


def _dilated(mask: Mask, *, outside: bool) -> Mask:
    wide = np.pad(mask, 1, constant_values=outside)
    return mask | wide[:-2, 1:-1] | wide[2:, 1:-1] | wide[1:-1, :-2] | wide[1:-1, 2:]
