"""Which of two copies holds more of the picture. Sizes and formats can mislead, so the pixels are asked."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.matching.duplicates.alignment import absolute, extent, resampled
from cbir_faiss.matching.geometry import Array

BLOCK = 8
# Rounding errors average a quarter of a step. A picture that is much closer than that to a JPEG was made from it.
EVEN, EXACT = 0.17, 0.03
WINDOW = 160  # the side of the part of a picture that is examined, in pixels

_COSINES = np.cos(np.pi * np.outer(np.arange(BLOCK), np.arange(BLOCK) + 0.5) / BLOCK) / 2
_COSINES[0] /= 2**0.5


class Window(NamedTuple):
    """Grey pixels from a file, the x and y at which its JPEG blocks start among them, and its quantization steps."""

    grey: Array
    grid: Array
    steps: tuple[int, ...] | None
    is_lossy: bool
    """Whether it lost detail by another means than JPEG."""


def is_enlargement(large: Image.Image, large_box: Array, small: Image.Image, small_box: Array) -> bool:
    """Return whether `large` was scaled up from `small`, and so has no more detail. The boxes show the same thing."""
    margin = (1 - np.minimum(WINDOW / (extent(large_box) * large.size), 0.9)) / 2
    middle = np.concatenate([margin, 1 - margin])
    pixels = (absolute(middle, small_box) * (small.size * 2)).round()
    if extent(pixels).min() < 16:
        return False
    low = small.crop(tuple(pixels.astype(int).tolist())).convert("L")
    shares = (pixels / (small.size * 2) - np.tile(small_box[:2], 2)) / np.tile(extent(small_box), 2)
    box = absolute(shares, large_box)
    high = resampled(large, box, (extent(box) * large.size).round().astype(int)).convert("L")
    reduced = high.resize(low.size, Image.Resampling.LANCZOS)
    # Enlarging and reducing again blurs a little. If that explains why the two differ, the small one came first.
    difference = min(_difference(reduced, low), _difference(high.resize(low.size, Image.Resampling.NEAREST), low))
    for method in (Image.Resampling.BICUBIC, Image.Resampling.LANCZOS, Image.Resampling.BILINEAR):
        enlarged = low.resize(high.size, method)
        again = enlarged.resize(low.size, Image.Resampling.LANCZOS)
        if _difference(high, enlarged) < 0.7 * difference and _difference(reduced, again) < 0.5 * difference:
            return True
    return False


def fidelity(first: Window, second: Window) -> int:
    """Return 1 if the first of two views of one thing has lost less to compression, −1 if the second has, or 0.

    A JPEG "fits" the other picture if rounding that to the JPEG's steps could have made it.
    """
    (first_fits, first_error), (second_fits, second_error) = _rounding(first, second), _rounding(second, first)
    if first_fits and second_fits:  # the finer one holds nothing that the coarser one lacks
        return larger(sum(first.steps or ()), sum(second.steps or ()), 1.2)
    if first_fits or second_fits:
        error, other = (first_error, second) if first_fits else (second_error, first)
        is_source = error < (EVEN if other.is_lossy else EXACT)
        return 1 if first_fits == is_source else -1
    # Neither came from the other as a JPEG. Compression sets faint frequencies to zero, so count those that are left.
    detail, other_detail = (
        sum(int(np.count_nonzero(np.abs(_coefficients(each.grey, one.grid)) > 1.5)) for one in (first, second))
        for each in (first, second)
    )
    if favored := second.is_lossy - first.is_lossy or larger(detail, other_detail, 1.2):
        return favored
    return larger(sum(second.steps or ()), sum(first.steps or ()), 1.2)


def blockiness(grey: Array) -> float:
    """Return how much larger the steps between JPEG's blocks are than those within them: 1 if it has no blocks."""
    steps = np.abs(np.diff(grey.astype(np.int16), axis=1)).clip(max=16).mean(axis=0) + 0.05
    return float(steps[BLOCK - 1 :: BLOCK].mean() / steps.mean()) if len(steps) > 4 * BLOCK else 1


def larger(first: float, second: float, margin: float) -> int:
    """Return 1 if the first number is more than `margin` times the second, −1 for the reverse, and otherwise 0."""
    return int(first > margin * second) - int(second > margin * first)


def _rounding(own: Window, other: Window) -> tuple[bool, float]:
    """Return whether rounding to a JPEG's steps explains how it differs from the other, and the mean error in steps."""
    if own.steps is None:
        return False, 0
    table = np.reshape(own.steps, (BLOCK, BLOCK))
    coefficients = _coefficients(own.grey, own.grid)
    steps = np.broadcast_to(np.maximum(table, table.T), coefficients.shape)  # either picture may have been turned
    kept = np.abs(coefficients) > steps / 2 + 1
    if not kept.any():
        return True, 0.25  # a blank picture: take the JPEG for the copy
    errors, steps = np.abs(coefficients - _coefficients(other.grey, own.grid))[kept], steps[kept]
    return bool(np.mean(errors > steps / 2 + 1) < 0.08), float(np.mean(errors / steps))


def _coefficients(grey: Array, grid: Array) -> Array:
    grey = grey[grid[1] :, grid[0] :]
    rows, columns = np.array(grey.shape) // BLOCK
    blocks = grey[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2)
    coefficients: Array = _COSINES @ (blocks - 128.0) @ _COSINES.T
    return coefficients


def _difference(first: Image.Image, second: Image.Image) -> float:
    return float(np.std((np.asarray(first, float) - np.asarray(second))[3:-3, 3:-3]))
