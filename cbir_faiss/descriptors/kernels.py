"""Kernel density estimation on bins: each sample spreads a mass of 1 by a Gaussian of its own width."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Reals = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

WIDEST = 1.0  # already even on a circle, and nearly so on a line
REACH = 5  # standard deviations, past which a Gaussian has under 3e-7 of its mass
STEPS = 256  # table entries in a standard deviation
SOFTNESS = 0.35  # a fixed kernel's standard deviation, in bins
LONE_FILLS, BLOCK = 4, 64
FILLED_AT_ONCE = 512  # rows, so that the work stays in the processor's cache
FINER = 3  # cells that `soft_histogram` counts in, to a bin


def spread(centers: Reals, widths: Reals | None, bins: int, *, wrap: bool = False) -> Floats:
    """Return each sample's mass in each of `bins` equal bins over [0, 1], with shape (samples, bins).

    `widths` are standard deviations; without them each sample falls whole into one bin, as in a
    traditional histogram. With `wrap`, the range is a circle.
    """
    if widths is None:
        # The nudge keeps a center that lies on an edge from being rounded into the bin below.
        index = np.floor(centers * bins + 1e-9).astype(np.intp)
        whole: Floats = np.eye(bins, dtype=np.float32).take(index, axis=0, mode="wrap" if wrap else "clip")
        return whole
    widths = widths.clip(1e-6, WIDEST)
    edges = np.arange(bins + 1)[:, None] / bins - centers  # samples last, for long inner loops
    below = _wrapped_cdf(edges, widths) if wrap else _normal_cdf(edges / widths)
    mass = np.maximum(below[1:] - below[:-1], 0) / (below[-1] - below[0])
    rows: Floats = mass.T.astype(np.float32, order="C")
    return rows


@lru_cache(1024)
def soft_cells(samples: int, bins: int) -> Floats:
    """Return how evenly spaced `samples` divide among `bins` under a fixed kernel, as (samples, bins)."""
    return spread((np.arange(samples) + 0.5) / samples, np.full(samples, SOFTNESS / bins), bins)


def soft_histogram(axes: Sequence[Reals], bins: Sequence[int], weights: Reals | None = None) -> Reals:
    """Return the joint histogram of equally shaped arrays in [0, 1] under fixed kernels, with shape `bins`.

    Counting on a finer grid and smoothing that costs less than giving each sample its kernel.
    """
    grid = [FINER * count | 1 for count in bins]  # odd, so that a neutral ½ lies inside a cell
    cells, *others = (
        (values.ravel() * (length - 1e-3)).astype(np.int32) for values, length in zip(axes, grid, strict=True)
    )
    for places, length in zip(others, grid[1:], strict=True):
        cells = cells * length + places
    counts = np.bincount(cells, weights, math.prod(grid)).astype(np.float32)
    for length, count in zip(grid, bins, strict=True):
        counts = counts.reshape(length, -1).T @ soft_cells(length, count)  # the smoothed axis goes last
    return counts.reshape(bins)


def joint(left: Floats, right: Floats) -> Floats:
    """Return the joint histogram of two axes' kernel rows. `right` may be a stack of them."""
    counts = np.zeros((*right.shape[:-2], left.shape[1], right.shape[-1]), np.float32)
    # In runs too short for BLAS to share among threads, which would round them differently from a build.
    for start in range(0, len(left), 512):
        counts += left[start : start + 512].T @ right[..., start : start + 512, :]
    return counts


def ones(length: int) -> Floats:
    """Return a vector to sum by: a matrix product is several times quicker than `sum` along an axis."""
    return np.ones(length, np.float32)


def squash(values: Reals, knee: float) -> Reals:
    """Map any number into (−1, 1), and `knee` to ½, so that equal bins are finest near 0."""
    return values / (np.abs(values) + knee)


def squash_signed(values: Reals, knee: float) -> Reals:
    """Like `squash`, but into (0, 1), with 0 in the middle."""
    return 0.5 + 0.5 * squash(values, knee)


def unit_sum(counts: Reals) -> Floats:
    """Return `counts` flattened and scaled to sum to 1, or an even histogram if nothing was counted."""
    counts = counts.ravel()
    total = np.add.reduce(counts)
    if total <= 0:
        return np.full(counts.size, 1 / counts.size, np.float32)
    shares: Floats = (counts / total).astype(np.float32, copy=False)
    return shares


class KernelTable:
    """A row of `width` masses for each of `keys` keys, made by `compute` when it is first asked for."""

    def __init__(self, keys: int, width: int, compute: Callable[[Indices], Floats]) -> None:
        self._rows = np.empty((keys, width), np.float32)
        self._missing = np.ones(keys, np.bool_)
        self._compute = compute
        self._fills = 0
        self._filling = threading.Lock()

    def rows(self, keys: Indices) -> Floats:
        """Return the rows of a flat array of keys."""
        missing = self._missing.take(keys)
        if np.count_nonzero(missing):
            self._fill(keys[missing])
        return self._rows.take(keys, axis=0)

    def _fill(self, keys: Indices) -> None:
        with self._filling:
            # A lone query needs few rows. A build needs most, and each call costs as much as many rows.
            self._fills += 1
            block = 1 if self._fills <= LONE_FILLS else BLOCK
            blocks = np.sort(keys // block)
            blocks = blocks[np.append(True, blocks[1:] != blocks[:-1])]  # np.unique would import numpy.ma
            keys = (block * blocks[:, None] + np.arange(block)).ravel()
            keys = keys[keys < len(self._missing)]
            keys = keys[self._missing[keys]]
            for start in range(0, len(keys), FILLED_AT_ONCE):
                # Readers take no lock, so a row is written once, and before it is marked.
                some = keys[start : start + FILLED_AT_ONCE]
                self._rows[some] = self._compute(some)
                self._missing[some] = False


def _wrapped_cdf(offsets: Reals, widths: Reals) -> Reals:
    """Return the mass below each offset, in turns, of a Gaussian wound around a circle, plus a constant."""
    turns = np.rint(offsets)
    offsets = offsets - turns
    below: Reals = turns + _normal_cdf(offsets / widths)
    wide = np.flatnonzero(widths * REACH > 0.5)
    if wide.size:
        laps = np.arange(-REACH * WIDEST, REACH * WIDEST + 1)[:, None, None]
        below[:, wide] = turns[:, wide] + _normal_cdf((offsets[:, wide] + laps) / widths[wide]).sum(axis=0)
    return below


def _normal_cdf(z: Reals) -> Reals:
    intercepts, slopes = _normal_table()
    place = (z.clip(-REACH, REACH).astype(np.float64, copy=False) + REACH) * STEPS
    index = place.astype(np.intp)
    below: Reals = intercepts.take(index) + slopes.take(index) * place
    return below


@cache
def _normal_table() -> tuple[Reals, Reals]:
    """Tabulate the normal distribution: importing SciPy's would take longer than a whole query."""
    steps = range(-REACH * STEPS, REACH * STEPS + 1)
    erf = np.array([math.erf(step / STEPS / math.sqrt(2)) for step in steps])
    values = (1 + erf / erf[-1]) / 2
    slopes = np.diff(values, append=1)
    return values - slopes * np.arange(len(values)), slopes
