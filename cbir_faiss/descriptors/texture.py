"""Local ternary patterns: which of a pixel's eight neighbors are clearly brighter, and which darker."""

from functools import cache, lru_cache

import numpy as np

from cbir_faiss.descriptors.kernels import Floats, Indices, Reals
from cbir_faiss.descriptors.picture import Picture, intensity
from cbir_faiss.descriptors.planes import center_weights, padded, smoothed
from cbir_faiss.descriptors.relative import RelativeHistogram

CLEARLY = 8.01  # levels of 255: above JPEG's noise, and not a tie for rounding to decide
FOCUS_RADIUS = 0.25
CLOCKWISE = ((0, 2), (1, 1), (2, 0), (1, -1), (0, -2), (-1, -1), (-2, 0), (-1, 1))  # (down, right)
BITS = (1 << np.arange(8, dtype=np.uint8))[:, None]


class FinePatterns(RelativeHistogram):
    """All patterns of the unsmoothed intensity: the grain of a surface."""

    aspect = "texture"
    summary = "The fine grain of surfaces."

    @property
    def size(self) -> int:
        return int(_mirror_classes().max()) + 1

    def counts(self, picture: Picture) -> Reals:
        brighter, darker = _pattern_counts(picture.shared(intensity))
        return _tally(_mirror_classes(), np.add(brighter, darker))


class CoarsePatterns(RelativeHistogram):
    """Simple patterns of the smoothed intensity: spots, ends of lines, corners and edges."""

    aspect = "texture"
    summary = "Larger patterns, such as spots, lines and corners."

    @property
    def size(self) -> int:
        return 2 * (int(_arc_classes().max()) + 1)

    def counts(self, picture: Picture) -> Reals:
        both = _pattern_counts(smoothed(picture.shared(intensity)))
        return np.array([_tally(_arc_classes(), counts) for counts in both])


def _pattern_counts(plane: Floats) -> list[Floats]:
    """Count the 256 patterns of brighter neighbors, then of darker ones, weighted to the middle."""
    wide = padded(plane, 2)
    flat, stride = wide.ravel(), wide.shape[1]
    # On the flattened plane each neighbor is one slice. The margin comes along, at a weight of 0.
    start, weights = 2 * stride + 2, _focus(plane.shape)
    middle, *neighbors = (flat[start + y * stride + x :][: len(weights)] for y, x in ((0, 0), *CLOCKWISE))
    bits, counts = np.empty((8, len(middle)), np.bool_), []
    for compare, limit in ((np.greater, middle + CLEARLY), (np.less, middle - CLEARLY)):
        for neighbor, bit in zip(neighbors, bits, strict=True):
            compare(neighbor, limit, bit)
        counts.append(_tally(np.bitwise_or.reduce(bits.view(np.uint8) * BITS), weights, 256))
    return counts


@lru_cache(256)
def _focus(shape: tuple[int, ...]) -> Reals:
    weights = center_weights(shape, FOCUS_RADIUS).reshape(shape).astype(np.float64)  # as bincount wants them
    return np.pad(weights, ((0, 0), (0, 4))).ravel()[:-4]


def _tally(labels: Indices, weights: Reals, at_least: int = 0) -> Floats:
    return np.bincount(labels, weights, at_least).astype(np.float32)


def _patterns() -> Indices:
    """Return the bits of all codes, with shape (8, 256)."""
    return (np.arange(256) >> np.arange(8)[:, None]) & 1


@cache
def _mirror_classes() -> Indices:
    """Return a class for each code, which it shares with its mirror image."""
    mirrored = (_patterns()[(4 - np.arange(8)) % 8] * BITS).sum(axis=0)
    return _numbered(np.minimum(np.arange(256), mirrored))


@cache
def _arc_classes() -> Indices:
    """Like `_mirror_classes`, but with one class for all codes whose bits don't form a single arc."""
    changes = (_patterns() != np.roll(_patterns(), 1, axis=0)).sum(axis=0)
    return _numbered(np.where(changes <= 2, _mirror_classes(), 256))


def _numbered(labels: Indices) -> Indices:
    numbers: Indices = np.cumsum(np.bincount(labels) > 0)[labels] - 1
    return numbers
