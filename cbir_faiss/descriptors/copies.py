"""Histograms that survive turning, mirroring, scaling, recompression, dimming and light cropping.

Both weight the middle, which a crop keeps, and measure against the picture's own brightness.
"""

import math
from functools import lru_cache

import numpy as np

from cbir_faiss.descriptors.base import Histogram, Vector
from cbir_faiss.descriptors.kernels import (
    Floats,
    Reals,
    soft_histogram,
    squash,
    squash_signed,
    unit_sum,
)
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.planes import center_weights, gradients, halved, halved_mask, offsets, smoothed

KEPT_RADIUS = 0.2
TINTS, ANGLES, RINGS, TONES = 12, 4, 4, 6
TONE_KNEE = 1.2  # standard deviations
EXPECTED = 0.95  # the part of a tone's mean share that is taken off everywhere
COLORFUL = 0.02  # the mean tint from which color alone tells pictures apart


class CopyColor(Histogram):
    """Red − green × yellow − blue, each over the intensity; then, for grey pictures, tone × place.

    Without the second part all grey pictures would be half-way to being copies of each other.
    """

    aspect = "color"
    summary = "Colors, in a form that survives turning, dimming and light cropping."

    @property
    def size(self) -> int:
        return TINTS**2 + ANGLES * RINGS * TONES

    def describe(self, picture: Picture) -> Vector:
        planes = picture.shared(halved)
        weights, mean = picture.shared(_weights_and_mean)
        tints = squash_signed(planes[1:] / (planes[0] + 0.2 * mean + 0.2), 0.3).reshape(2, -1)
        colorful = min(float(np.abs(tints - 0.5).sum(axis=0) @ weights) / COLORFUL, 1)
        colors = unit_sum(np.sqrt(soft_histogram(list(tints), (TINTS, TINTS), weights)))
        shares = np.zeros(self.size, np.float32)
        shares[: TINTS**2] = colorful * colors
        if colorful < 1:
            shares[TINTS**2 :] = (1 - colorful) * _tone_places(picture)
        return shares


class CopyStructure(Histogram):
    """An edge's direction from the center × its slope × its tone."""

    aspect = "shape"
    summary = "Edges, in a form that survives turning, dimming and light cropping."

    @property
    def size(self) -> int:
        return ANGLES**2 * TONES

    def describe(self, picture: Picture) -> Vector:
        weights, _ = picture.shared(_weights_and_mean)
        tones = _tones(picture)
        dx, dy = gradients(smoothed(tones))
        votes = squash(np.sqrt(dx * dx + dy * dy), 0.4).ravel() * weights
        axes = (_polar(tones.shape)[0], _steepness(dx, dy), squash_signed(tones, TONE_KNEE))
        counts = soft_histogram(axes, (ANGLES, ANGLES, TONES), votes)
        return unit_sum(np.sqrt(_laid_level(picture, counts, counts[::-1, ::-1])))


def _tone_places(picture: Picture) -> Floats:
    """Return where each tone is more common than elsewhere, by direction and distance from the center."""
    tones = _tones(picture)
    counts = soft_histogram((*_polar(tones.shape), squash_signed(tones, TONE_KNEE)), (ANGLES, RINGS, TONES))
    counts = _laid_level(picture, counts, counts[::-1])
    shares = counts / (counts.sum(axis=2, keepdims=True) + 1)
    return unit_sum(np.maximum(shares - EXPECTED * shares.mean(axis=(0, 1)), 0))


def _laid_level(picture: Picture, counts: Reals, turned: Reals) -> Reals:
    """Return the counts as they are when the long side is level. A square has none, so it gets both."""
    height, width, _ = picture.rgb.shape
    if height == width:
        return counts + turned
    return counts if width > height else turned


def _tones(picture: Picture) -> Reals:
    """Return the intensity in standard deviations from its mean."""
    weights, mean = picture.shared(_weights_and_mean)
    deviations: Reals = picture.shared(halved)[0] - mean
    return deviations / (math.sqrt(weights @ np.square(deviations).ravel()) + 1)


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
def _polar(shape: tuple[int, int]) -> tuple[Reals, Reals]:
    """Return each pixel's direction from the center and its distance, both in [0, 1]."""
    height, width = shape
    y, x = offsets(height)[:, None], offsets(width)
    return _steepness(x * width, y * height), np.hypot(x, y) * math.sqrt(2)
