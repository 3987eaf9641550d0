"""Histograms that survive turning, mirroring, scaling, recompression, dimming and light cropping.

Both weight the middle, which a crop keeps, and measure against the picture's own brightness.
"""

from functools import lru_cache

import numpy as np

from cbir_faiss.descriptors.base import Histogram, Vector
from cbir_faiss.descriptors.kernels import (
    Floats,
    Reals,
    soft_bins,
    soft_pairs,
    squash,
    squash_signed,
    unit_sum,
)
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.planes import center_weights, gradients, halved, halved_mask, offsets, smoothed

KEPT_RADIUS = 0.2
TINTS = 12
ANGLES, TONES = 4, 6


class CopyColor(Histogram):
    """Red − green × yellow − blue, each over the intensity."""

    @property
    def size(self) -> int:
        return TINTS**2

    def describe(self, picture: Picture) -> Vector:
        planes = picture.shared(halved)
        weights, mean = picture.shared(_weights_and_mean)
        red, yellow = squash_signed(planes[1:] / (planes[0] + 0.2 * mean + 0.2), 0.3)
        return unit_sum(np.sqrt((soft_bins(red, TINTS).T * weights) @ soft_bins(yellow, TINTS)))


class CopyStructure(Histogram):
    """An edge's direction from the center × its slope × its tone. Angles are taken to the long side."""

    @property
    def size(self) -> int:
        return ANGLES**2 * TONES

    def describe(self, picture: Picture) -> Vector:
        grey = picture.shared(halved)[0]
        weights, mean = picture.shared(_weights_and_mean)
        contrast = np.sqrt(weights @ np.square(grey - mean).ravel()) + 1
        tones = (grey - mean) / contrast
        dx, dy = gradients(smoothed(tones))
        votes = squash(np.sqrt(dx * dx + dy * dy), 0.4).ravel() * weights
        angles = soft_pairs(_directions(grey.shape), _steepness(dx, dy), ANGLES)
        counts = (angles.T * votes) @ soft_bins(squash_signed(tones, 1.2), TONES)
        # A quarter turn reverses both angles, and a square has no long side to undo that by.
        height, width, _ = picture.rgb.shape
        return unit_sum(np.sqrt(counts * (width >= height) + counts[::-1] * (height >= width)))


def _weights_and_mean(picture: Picture) -> tuple[Floats, float]:
    grey = picture.shared(halved)[0]
    weights = center_weights(grey.shape, KEPT_RADIUS)
    if (mask := picture.shared(halved_mask)) is not None:
        weights = weights * mask.ravel()
    weights = unit_sum(weights)
    return weights, float(weights @ grey.ravel())


def _steepness(x: Reals, y: Reals) -> Reals:
    """Return 0 for a level vector, 1 for an upright one and ½ for none: nearly its angle, but cheaper."""
    x, y = np.abs(x) + 1e-6, np.abs(y) + 1e-6
    return y / (x + y)


@lru_cache(256)
def _directions(shape: tuple[int, int]) -> Reals:
    height, width = shape
    return _steepness(offsets(width) * width, offsets(height)[:, None] * height)
