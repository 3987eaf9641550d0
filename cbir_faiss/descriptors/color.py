"""The color histograms of the default ranking."""

import math
from functools import lru_cache

import numpy as np

from cbir_faiss.descriptors.base import Vector
from cbir_faiss.descriptors.kdeh import HSV_BINS, RG_BINS, SIGMA, STRIDE, hue_rows, rg_counts, tone_rows
from cbir_faiss.descriptors.kernels import (
    Floats,
    Reals,
    joint,
    soft_cells,
    soft_histogram,
    squash,
    squash_signed,
    unit_sum,
)
from cbir_faiss.descriptors.picture import Picture, thinned
from cbir_faiss.descriptors.planes import center_weights, halved_gradients, halved_mask
from cbir_faiss.descriptors.relative import RelativeHistogram

POSSIBLE_RG = np.add.outer(np.arange(RG_BINS), np.arange(RG_BINS)) < RG_BINS  # r + g ≤ 1
HUES, SATURATIONS, VALUES = *HSV_BINS[:2], 3
VIVIDNESS = np.arange(SATURATIONS, dtype=np.float32)[:, None] + 0.5
SUBJECT_RADIUS = 0.2
EDGE_BINS = (7, 7, 4)


class Chroma(RelativeHistogram):
    """The bins of `kdeh-rg` that a color can lie in."""

    aspect = "color"
    summary = "The tints of the whole picture, however bright or dark they are."

    @property
    def size(self) -> int:
        return int(POSSIBLE_RG.sum())

    def counts(self, picture: Picture) -> Reals:
        return picture.shared(thinned, STRIDE).shared(rg_counts, RG_BINS, SIGMA)[POSSIBLE_RG]


class SubjectColor(RelativeHistogram):
    """Hue × saturation × value of the middle, favoring vivid colors that the surroundings lack."""

    aspect = "color"
    summary = "The colors in the middle, where the subject usually is."

    @property
    def size(self) -> int:
        return HUES * SATURATIONS * VALUES

    def counts(self, picture: Picture) -> Reals:
        middle, surround = picture.shared(_middle_and_surround)
        counts: Reals = middle * (middle / (middle + surround + 1e-6)) ** 2 * VIVIDNESS
        return counts


class SurroundColor(RelativeHistogram):
    """Hue × saturation × value near the frame."""

    aspect = "color"
    summary = "The colors near the frame, where the background usually is."

    @property
    def size(self) -> int:
        return HUES * SATURATIONS * VALUES

    def counts(self, picture: Picture) -> Reals:
        return picture.shared(_middle_and_surround)[1]

    def describe(self, picture: Picture) -> Vector:
        # A mask says that the surroundings don't matter, and an even histogram favors none.
        return super().describe(picture) if picture.mask is None else unit_sum(np.ones(self.size))


class ColorEdges(RelativeHistogram):
    """How red − green and yellow − blue change towards an edge's brighter side × the edge's strength."""

    aspect = "color"
    summary = "Which colors meet at edges."

    @property
    def size(self) -> int:
        return math.prod(EDGE_BINS)

    def counts(self, picture: Picture) -> Reals:
        dx, dy = picture.shared(halved_gradients)
        uphill = dx * dx[0] + dy * dy[0]
        strength = np.sqrt(uphill[0])
        red, yellow = squash_signed(uphill[1:] / (strength + 4), 6)
        mask = picture.shared(halved_mask)
        weights = None if mask is None else mask.ravel() ** 4  # the outline's colors are half the backdrop's
        return soft_histogram((red, yellow, squash(strength, 25)), EDGE_BINS, weights)


def _middle_and_surround(picture: Picture) -> tuple[Floats, Floats]:
    """Return the color densities of both zones."""
    sample = picture.shared(thinned, STRIDE)
    zones = _zones(sample.rgb.shape[:2])
    if sample.mask is not None:
        zones = zones[:, sample.mask.ravel()]
    # Values are merged afterwards, so that the kernel rows are those that `kdeh-hsv` looks up anyway.
    hues, tones = sample.shared(hue_rows, HUES, SIGMA), sample.shared(tone_rows, SATURATIONS, HSV_BINS[2], SIGMA)
    counts = joint(hues, tones * zones)
    inner, outer = (counts.reshape(-1, HSV_BINS[2]) @ soft_cells(HSV_BINS[2], VALUES)).reshape(2, HUES, SATURATIONS, -1)
    return inner, outer


@lru_cache(32)
def _zones(shape: tuple[int, ...]) -> Floats:
    """Return each pixel's weight in the middle and in the surround, repeated to match its tone row."""
    middle = center_weights(shape, SUBJECT_RADIUS)
    zones = np.array([middle, np.square(np.square(1 - middle))])
    zones /= zones.sum(axis=1, keepdims=True) + 1e-6
    return zones[..., None].repeat(SATURATIONS * HSV_BINS[2], axis=2)
