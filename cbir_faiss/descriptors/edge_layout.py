"""Where in the frame the edges run which way."""

import numpy as np

from cbir_faiss.descriptors.kernels import Floats, Reals, unit_sum
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.planes import gradients, opponent, shrink
from cbir_faiss.descriptors.relative import RelativeHistogram

GRID, ORIENTATIONS = 6, 8
STRONG_EDGE = 30  # the gradient that counts half as much as the strongest

# Angles are doubled, so that opposite gradients agree. Times (cos, sin, 1) of a gradient's doubled
# angle, a row is positive within 30° of its orientation: a kernel that needs no arctangent.
_ANGLES = np.arange(ORIENTATIONS) * 2 * np.pi / ORIENTATIONS
KERNELS = np.array([np.cos(_ANGLES), np.sin(_ANGLES), np.full(ORIENTATIONS, -0.5)], np.float32).T
MIRRORED = -np.arange(ORIENTATIONS) % ORIENTATIONS


class EdgeLayout(RelativeHistogram):
    """The prevailing edge orientations on a grid, its right half mirrored onto its left."""

    aspect = "shape"
    summary = "Which way the edges run in each part of the picture."

    @property
    def size(self) -> int:
        return ORIENTATIONS * GRID * GRID // 2

    def counts(self, picture: Picture) -> Reals:
        patches = shrink(_orientation_planes(picture), 2 * GRID, 2 * GRID)
        # Less each patch's mean, foliage and other clutter cancel, and outlines remain.
        cells = shrink(np.maximum(patches - patches.mean(axis=0), 0), GRID, GRID)
        counts: Reals = (cells + cells[MIRRORED, :, ::-1])[..., : GRID // 2]
        return counts

    def shares(self, picture: Picture) -> Floats:
        return unit_sum(self.counts(picture))  # no roots: a pixel's vote is already capped


def _orientation_planes(picture: Picture) -> Floats:
    """Return each pixel's vote for each orientation, from the structure tensor of all three planes."""
    dx, dy = gradients(picture.shared(opponent))
    cos, sin = _dot(dx, dx) - _dot(dy, dy), 2 * _dot(dx, dy)
    energy = np.sqrt(cos * cos + sin * sin)
    edges = np.array([cos, sin, energy]) / (energy + STRONG_EDGE**2)
    votes: Floats = KERNELS @ edges.reshape(3, -1)
    np.maximum(votes, np.zeros_like(votes[0]), out=votes)  # against an array: a scalar takes three times as long
    return votes.reshape(ORIENTATIONS, *energy.shape)


def _dot(left: Floats, right: Floats) -> Floats:
    products = left * right
    total: Floats = products[0] + products[1] + products[2]
    return total
