"""The fuzzy corner signature of Banerjee, Kundu and Maji (2009).

The paper defines the edge membership. It leaves the plateaus, the connectedness memberships and
the rules undefined, so those are a reconstruction: see docs/papers.md.
"""

from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.descriptors.kernels import Floats, Indices
from cbir_faiss.descriptors.picture import Picture, intensity
from cbir_faiss.descriptors.planes import smoothed

Real = TypeVar("Real", np.float32, np.float64)

THRESHOLD = 0.8
# A pixel lies on a plateau unless its slope reaches both a share of the picture's steepest
# and a few levels. X_mr is a ratio, and without this would take faint texture for edges.
LEAST_SHARE = 0.25
LEAST_CONTRAST = 3.0
# Levels of the connectedness membership, which 2 and 4 pixels reach.
HIGH = 0.6
VERY_HIGH = 0.75
_CONNECTEDNESS = np.append(0, np.exp(-1 / np.arange(1, 25))).astype(np.float32)


class Grade(IntEnum):
    """How firmly a corner pixel is connected: very highly on neither side, on one, or on both."""

    WEAK = 1
    MEDIUM = 2
    SHARP = 3


class FuzzyEdges(NamedTuple):
    """The pixels that lie between plateaus."""

    pixels: Indices
    """Positions in the flattened picture."""
    membership: Floats
    """μ_d, in [0, 1]."""
    direction: NDArray[np.uint8]
    """The gradient's direction, in steps of 45° from 0 to 3."""


class Cluster(NamedTuple):
    """Touching corner pixels: their centroid is the corner, and their best grade is its grade."""

    x: float
    y: float
    grade: Grade


def falling_s(x: NDArray[Real], foot: float, shoulder: float) -> NDArray[Real]:
    """Return 1 − S(x; foot, (foot + shoulder) / 2, shoulder) for x between the two."""
    offset = (x - foot) / ((shoulder - foot) or 1) - 0.5
    membership: NDArray[Real] = 0.5 - 2 * offset * (1 - np.abs(offset))
    return membership


def opposite_contrasts(surface: Floats) -> Floats:
    """Return |a1 − a2| across each inner pixel at 0°, 45°, 90° and 135°, with shape (4, height, width)."""
    contrasts = np.empty((4, surface.shape[0] - 2, surface.shape[1] - 2), np.float32)
    np.subtract(surface[1:-1, 2:], surface[1:-1, :-2], out=contrasts[0])
    np.subtract(surface[2:, 2:], surface[:-2, :-2], out=contrasts[1])
    np.subtract(surface[2:, 1:-1], surface[:-2, 1:-1], out=contrasts[2])
    np.subtract(surface[2:, :-2], surface[:-2, 2:], out=contrasts[3])
    return np.abs(contrasts, out=contrasts)


def contrast_ratio(contrasts: Floats) -> Floats:
    """Return X_mr, the least ratio of two perpendicular contrasts: 1 on flat ground, near 0 on an edge."""
    along, across = contrasts[:2], contrasts[2:]
    ratios = (1 + np.minimum(along, across)) / (1 + np.maximum(along, across))
    least: Floats = np.minimum(ratios[0], ratios[1])
    return least


def steepest(contrasts: Floats) -> tuple[Floats, NDArray[np.uint8]]:
    """Return the largest of the four contrasts and which it is, as max and argmax do more slowly."""
    straight, diagonal = contrasts[::2], contrasts[1::2] * np.float32(0.5**0.5)  # those lie farther apart
    (first, second), (first_is_odd, second_is_odd) = np.maximum(straight, diagonal), diagonal > straight
    is_second = second > first
    is_odd = (is_second & second_is_odd) | (~is_second & first_is_odd)
    return np.maximum(first, second), np.uint8(2) * is_second.view(np.uint8) + is_odd.view(np.uint8)


def fuzzy_edges(picture: Picture) -> FuzzyEdges:
    """Return the candidates for edges, and how much of an edge each is."""
    contrasts = opposite_contrasts(smoothed(picture.shared(intensity), 2, margin=1)).reshape(4, -1)
    ratio = contrast_ratio(contrasts)
    slope, direction = steepest(contrasts)
    if picture.mask is not None:
        slope *= picture.mask.ravel()
    pixels = np.flatnonzero(slope >= max(LEAST_SHARE * slope.max(), LEAST_CONTRAST))
    membership = falling_s(ratio.take(pixels), ratio.min(), ratio.max())
    return FuzzyEdges(pixels, membership, direction.take(pixels))


def turning_neighbors(edges: FuzzyEdges, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Return n_f and n_b: how many edges in each one's 5×5 window point 45° after it, and 45° before."""
    (pixels, _, direction), (height, width) = edges, shape
    stride = width + 4
    starts = pixels + 4 * (pixels // width)  # where each window starts, in a plane with a margin of 2
    # A byte for each direction, so that one sum of 32-bit words counts all four.
    counts = np.zeros((height + 4) * stride * 4, np.uint8)
    counts[4 * (starts + 2 * stride + 2) + direction] = 1
    words = counts.view(np.uint32)
    for step in (1, stride):
        pairs = words[:-step] + words[step:]
        words = pairs[: -3 * step] + pairs[2 * step : -step] + words[4 * step :]
    after_and_before = (direction + np.array([[1], [3]], np.uint8)) & 3
    sides: NDArray[np.uint8] = words.view(np.uint8).take(4 * starts + after_and_before)
    return sides


def connectedness(neighbors: NDArray[np.uint8]) -> Floats:
    """Return μ = exp(−1 / n), which is 0 without neighbors."""
    return _CONNECTEDNESS.take(neighbors)


def corner_signature(picture: Picture, threshold: float) -> NDArray[np.uint8]:
    """Return each pixel's `Grade`, or 0 where it is no corner, among the edges with μ_d ≥ `threshold`."""
    edges = picture.shared(fuzzy_edges)
    shape = picture.rgb.shape[:2]
    # Every candidate counts as a neighbor: along a side at 22.5° to the grid, μ_d stays under 0.7.
    forward, backward = connectedness(turning_neighbors(edges, shape))
    is_corner = (edges.membership >= threshold) & (forward >= HIGH) & (backward >= HIGH)
    grades = np.zeros(shape, np.uint8)
    grades.ravel()[edges.pixels] = is_corner * (np.uint8(1) + (forward >= VERY_HIGH) + (backward >= VERY_HIGH))
    # Smoothing repeats the border, which bends a slanted edge where it meets the frame.
    grades[:2] = grades[-2:] = grades[:, :2] = grades[:, -2:] = 0
    return grades


def clusters(signature: NDArray[np.uint8]) -> list[Cluster]:
    """Return a signature's corners. Pixels with a gap of one between them still belong together."""
    from scipy import ndimage

    on = signature > 0
    labels, count = ndimage.label(ndimage.maximum_filter(on, 2), np.ones((3, 3)))
    found = (np.nonzero(on & (labels == label)) for label in range(1, count + 1))
    return [Cluster(float(x.mean()), float(y.mean()), Grade(signature[y, x].max())) for y, x in found]
