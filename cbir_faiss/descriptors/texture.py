"""Local ternary patterns: which of a pixel's eight neighbors are clearly brighter, and which darker."""

from functools import cache

import numpy as np

from cbir_faiss.descriptors.kernels import Floats, Indices, Reals
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.planes import center_weights, opponent, padded, smoothed
from cbir_faiss.descriptors.relative import RelativeHistogram

CLEARLY = 8  # levels of 255, above JPEG's noise
FOCUS_RADIUS = 0.25
BITS = (1 << np.arange(8, dtype=np.uint8))[:, None]


class FinePatterns(RelativeHistogram):
    """Patterns among adjacent pixels: the grain of a surface."""

    @property
    def size(self) -> int:
        return int(_mirror_classes().max()) + 1

    def counts(self, picture: Picture) -> Reals:
        brighter, darker = _pattern_counts(picture.shared(opponent)[0], 1)
        return np.bincount(_mirror_classes(), brighter + darker)


class CoarsePatterns(RelativeHistogram):
    """Patterns two pixels apart in the smoothed picture: spots, ends of lines, corners and edges."""

    @property
    def size(self) -> int:
        return 2 * (int(_arc_classes().max()) + 1)

    def counts(self, picture: Picture) -> Reals:
        both = _pattern_counts(smoothed(picture.shared(opponent)[0]), 2)
        return np.array([np.bincount(_arc_classes(), counts) for counts in both])


def _pattern_counts(plane: Floats, radius: int) -> list[Reals]:
    """Count the 256 patterns of brighter neighbors, then of darker ones, weighted to the middle."""
    height, width = plane.shape
    wide = padded(plane, radius)
    clockwise = ((0, radius), (1, 1), (radius, 0), (1, -1), (0, -radius), (-1, -1), (-radius, 0), (-1, 1))
    neighbors = np.array([wide[radius + y :, radius + x :][:height, :width] for y, x in clockwise])
    weights = center_weights(plane.shape, FOCUS_RADIUS)
    # Intensities are multiples of 1/48, so the extra 0.01 keeps rounding from deciding a tie.
    sides = (neighbors > plane + (CLEARLY + 0.01), neighbors < plane - (CLEARLY + 0.01))
    codes = (np.bitwise_or.reduce(side.reshape(8, -1).view(np.uint8) * BITS) for side in sides)
    return [np.bincount(code, weights, 256) for code in codes]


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
