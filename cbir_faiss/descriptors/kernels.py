"""Kernel density estimation on bins: each sample spreads a mass of 1 by a Gaussian of its own width."""

import math
import threading
from collections.abc import Callable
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
LEVELS = 128  # the values that `soft_bins` tells apart


def spread(centers: Reals, widths: Reals | None, bins: int, *, wrap: bool = False) -> Floats:
    """Return each sample's mass in each of `bins` equal bins over [0, 1], with shape (samples, bins).

    `widths` are standard deviations; without them each sample falls whole into one bin, as in a
    traditional histogram. With `wrap`, the range is a circle.
    """
    if widths is None:
        # The nudge keeps a center that lies on an edge from being rounded into the bin below.
        index = np.floor(centers * bins + 1e-9).astype(np.intp)
        return np.eye(bins, dtype=np.float32)[index % bins if wrap else index.clip(0, bins - 1)]
    widths = widths.clip(1e-6, WIDEST)[:, None]
    edges = np.arange(bins + 1) / bins - centers[:, None]
    below = _wrapped_cdf(edges, widths) if wrap else _normal_cdf(edges / widths)
    mass = np.maximum(below[:, 1:] - below[:, :-1], 0)
    rows: Floats = (mass / (below[:, -1:] - below[:, :1])).astype(np.float32)
    return rows


@lru_cache(1024)
def soft_cells(samples: int, bins: int) -> Floats:
    """Return how evenly spaced `samples` divide among `bins` under a fixed kernel, as (samples, bins)."""
    return spread((np.arange(samples) + 0.5) / samples, np.full(samples, SOFTNESS / bins), bins)


def soft_bins(values: Reals, bins: int) -> Floats:
    """Return the fixed kernels of `values` in [0, 1], flattened, with shape (values, bins)."""
    return soft_cells(LEVELS, bins).take(_levels(values), axis=0)


def soft_pairs(first: Reals, second: Reals, bins: int) -> Floats:
    """Return the joint fixed kernels of two arrays in [0, 1], with shape (values, bins²)."""
    return _pair_table(bins).take(_levels(first) * LEVELS + _levels(second), axis=0)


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

    def rows(self, keys: Indices) -> Floats:
        """Return the rows of a flat array of keys."""
        missing = self._missing.take(keys)
        if missing.any():
            self._fill(keys[missing])
        return self._rows.take(keys, axis=0)

    def _fill(self, keys: Indices) -> None:
        keys = np.sort(keys)
        keys = keys[np.append(True, keys[1:] != keys[:-1])]  # np.unique would import numpy.ma
        with self._filling:
            keys = keys[self._missing[keys]]
            # Readers take no lock, so a row is written once, and before it is marked.
            self._rows[keys] = self._compute(keys)
            self._missing[keys] = False


def _levels(values: Reals) -> Indices:
    return (values.ravel() * (LEVELS - 1e-3)).astype(np.intp)


@cache
def _pair_table(bins: int) -> Floats:
    rows = soft_cells(LEVELS, bins)
    return (rows[:, None, :, None] * rows[None, :, None, :]).reshape(LEVELS**2, bins**2)


def _wrapped_cdf(offsets: Reals, widths: Reals) -> Reals:
    """Return the mass below each offset, in turns, of a Gaussian wound around a circle, plus a constant."""
    turns = np.rint(offsets)
    offsets = offsets - turns
    below: Reals = turns + _normal_cdf(offsets / widths)
    wide = np.flatnonzero(widths * REACH > 0.5)
    if wide.size:
        laps = np.arange(-REACH * WIDEST, REACH * WIDEST + 1)[:, None, None]
        below[wide] = turns[wide] + _normal_cdf((offsets[wide] + laps) / widths[wide]).sum(axis=0)
    return below


def _normal_cdf(z: Reals) -> Reals:
    values, slopes = _normal_table()
    place = (z.clip(-REACH, REACH) + REACH) * STEPS
    index = place.astype(np.intp)
    below: Reals = values.take(index) + slopes.take(index) * (place - index)
    return below


@cache
def _normal_table() -> tuple[Reals, Reals]:
    """Tabulate the normal distribution: importing SciPy's would take longer than a whole query."""
    steps = range(-REACH * STEPS, REACH * STEPS + 1)
    erf = np.array([math.erf(step / STEPS / math.sqrt(2)) for step in steps])
    values = (1 + erf / erf[-1]) / 2
    return values, np.diff(values, append=1)
