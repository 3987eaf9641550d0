"""Local ternary patterns: which of a pixel's eight neighbors are clearly brighter, and which darker."""

from functools import cache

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

    @property
    def size(self) -> int:
        return int(_mirror_classes().max()) + 1

    def counts(self, picture: Picture) -> Reals:
        brighter, darker = _pattern_counts(picture.shared(intensity))
        return _tally(_mirror_classes(), brighter + darker)


class CoarsePatterns(RelativeHistogram):
    """Simple patterns of the smoothed intensity: spots, ends of lines, corners and edges."""

    @property
    def size(self) -> int:
        return 2 * (int(_arc_classes().max()) + 1)

    def counts(self, picture: Picture) -> Reals:
        both = _pattern_counts(smoothed(picture.shared(intensity)))
        return np.array([_tally(_arc_classes(), counts) for counts in both])


def _pattern_counts(plane: Floats) -> list[Reals]:
    """Count the 256 patterns of brighter neighbors, then of darker ones, weighted to the middle."""
    height, width = plane.shape
    wide = padded(plane, 2)
    neighbors = np.array([wide[2 + y :, 2 + x :][:height, :width] for y, x in CLOCKWISE])
    weights = center_weights(plane.shape, FOCUS_RADIUS)
    sides = (neighbors > plane + CLEARLY, neighbors < plane - CLEARLY)
    codes = (np.bitwise_or.reduce(side.reshape(8, -1).view(np.uint8) * BITS) for side in sides)
    return [_tally(code, weights, 256) for code in codes]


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
