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
    cells = np.zeros(axes[0].size, np.int32)
    for values, length in zip(axes, grid, strict=True):
        cells = cells * length + (values.ravel() * (length - 1e-3)).astype(np.int32)
    counts = np.bincount(cells, weights, math.prod(grid)).astype(np.float32)
    for length, count in zip(grid, bins, strict=True):
        counts = counts.reshape(length, -1).T @ soft_cells(length, count)  # the smoothed axis goes last
    return counts.reshape(bins)


def squash(values: Reals, knee: float) -> Reals:
    """Map any number into (−1, 1), and `knee` to ½, so that equal bins are finest near 0."""
    return values / (np.abs(values) + knee)


def squash_signed(values: Reals, knee: float) -> Reals:
    """Like `squash`, but into (0, 1), with 0 in the middle."""
    return 0.5 + 0.5 * squash(values, knee)


def unit_sum(counts: Reals) -> Floats:
    """Return `counts` flattened and scaled to sum to 1, or an even histogram if nothing was counted."""
    total = counts.sum()
    if total <= 0:
        return np.full(counts.size, 1 / counts.size, np.float32)
    shares: Floats = (counts.ravel() / total).astype(np.float32, copy=False)
    return shares


class KernelTable:
    """A row of `width` masses for each of `keys` keys, made by `compute` when it is first asked for."""

    def __init__(self, keys: int, width: int, compute: Callable[[Indices], Floats]) -> None:
        self._rows = np.empty((keys, width), np.float32)
        self._missing = np.ones(keys, np.bool_)
        self._compute = compute
        self._filling = threading.Lock()

    def rows(self, keys: NDArray[np.integer[Any]]) -> Floats:
        """Return the rows of a flat array of keys."""
        indices = keys.astype(np.intp, copy=False)
        missing = self._missing.take(indices)
        if missing.any():
            self._fill(indices[missing])
        return self._rows.take(indices, axis=0)

    def _fill(self, keys: Indices) -> None:
        keys = np.sort(keys)
        keys = keys[np.append(True, keys[1:] != keys[:-1])]  # np.unique would import numpy.ma
        with self._filling:
            keys = keys[self._missing[keys]]
            # Readers take no lock, so a row is written once, and before it is marked.
            self._rows[keys] = self._compute(keys)
            self._missing[keys] = False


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
