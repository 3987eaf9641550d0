"""Copies of histograms in 8 bits, which give lower bounds on their distances several times faster than the rows do.

A bin is scaled, dithered, clipped to 255 and rounded. Clipping can only shrink a difference, and rounding moves it by
no more than both rounding errors. So the L1 distance of two codes, less those errors, is a proved bound. Dithering
makes the errors cancel, which gives a far tighter bound that fails less than once in a billion. Either way, a copy
changes a search's time and not its hits.
"""

import math
import threading
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.cache import Cache
from cbir_faiss.vectors.arrays import Floats, Rows, Slots
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.intersection import FULL

Codes: TypeAlias = NDArray[np.uint8]
Shares: TypeAlias = tuple[tuple[Column, float], ...]
"""Histogram columns in row order, each with its share of a distance."""

MOST_BYTES = 512 * 2**20  # of all copies, in each process
FEWEST_READS = 20_000  # rows; a process that reads fewer is spared the import of OpenCV
UNCLIPPED = 0.9999  # the share of the bins that fit in 8 bits
BLOCK = 256  # rows that stay in the processor's cache


class Bounds(NamedTuple):
    lower: Floats
    slack: float
    """About how far below the true distances they lie."""


class CoarseCopy:
    """An 8-bit copy of some histograms of `rows`, scaled by their shares, so that one pass compares them all."""

    def __init__(self, shares: Shares, rows: Rows) -> None:
        import cv2

        self._cv2 = cv2
        bins = np.concatenate([np.arange(column.start, column.stop) for column, _ in shares])
        self._bins = slice(bins[0], bins[-1] + 1) if bins[-1] - bins[0] < len(bins) else bins
        weights = np.concatenate([np.full(column.size, share, np.float32) for column, share in shares])
        sample = rows[:: max(len(rows) // 256, 1), self._bins] * weights
        step = float(np.quantile(sample, UNCLIPPED) or FULL) / 255
        self._gains, self._unit = weights / step, step / (2 * FULL)
        self._dither = np.random.default_rng(0).uniform(-0.5, 0.5, len(bins)).astype(np.float32)
        self._likely_error = (len(bins) * math.log(1e9) / 2) ** 0.5  # by Hoeffding's inequality
        self.codes, errors = np.empty((len(rows), len(bins)), np.uint8), [0.0]
        for start in range(0, len(rows), BLOCK):
            self.codes[start : start + BLOCK], block_errors = self._encode(rows[start : start + BLOCK])
            errors.append(float(block_errors.max()))
        self._error = max(errors) + 0.01 * len(bins)  # the margin is far more than float32 can lose

    def bounds(self, query: Rows) -> Bounds:
        """Return at most Σ share·distance from the query row, for every row."""
        code, [error] = self._encode(query[None])
        # OpenCV's binding only gives nearest neighbors, so each row asks for its nearest among one query.
        distances, _ = self._cv2.batchDistance(self.codes, code, self._cv2.CV_32S, normType=self._cv2.NORM_L1, K=1)
        slack = (self._error + float(error)) * self._unit
        lower = np.multiply(distances.ravel(), self._unit, dtype=np.float32)
        lower -= slack
        return Bounds(lower, slack)

    def closest(self, query: Rows, slots: Slots, count: int) -> tuple[Slots, float]:
        """Return the `count` closest of more slots than that, and a distance that the others all but surely exceed."""
        cv2, code = self._cv2, np.rint(self._scaled(query[None])).astype(np.uint8)
        # This way round, OpenCV doesn't wake its threads, which would take longer than the work.
        distances, places = cv2.batchDistance(
            code, self.codes.take(slots, 0), cv2.CV_32S, None, None, cv2.NORM_L1, count + 1
        )
        return slots.take(places[0, :count]), (int(distances[0, count]) - self._likely_error) * self._unit

    def _scaled(self, rows: Rows) -> Floats:
        scaled: Floats = rows[:, self._bins] * self._gains
        scaled += self._dither
        return np.minimum(scaled, 255, out=scaled)

    def _encode(self, rows: Rows) -> tuple[Codes, Floats]:
        """Return the codes, and each row's total rounding error."""
        scaled = self._scaled(rows)
        rounded = np.rint(scaled)
        scaled -= rounded
        return rounded.astype(np.uint8), np.add.reduce(np.abs(scaled, out=scaled), 1)


class CoarseCopies:
    """The copies of some rows. Each is made once searches with its shares have read as many rows as making it does."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._copies: dict[Shares, CoarseCopy] = {}
        self._reads: Cache[Shares, int] = Cache(1000)
        self._making = threading.Lock()

    def get(self, shares: Shares, reads: int) -> CoarseCopy | None:
        """Return the copy, or None if the caller should read its `reads` rows instead."""
        if copy := self._copies.get(shares):
            return copy
        earlier = self._reads.get(shares, 0)
        self._reads[shares] = earlier + reads
        if earlier < max(len(self._rows), FEWEST_READS):
            return None
        size = len(self._rows) * sum(column.size for column, _ in shares)
        if size <= MOST_BYTES and self._making.acquire(blocking=False):  # other threads go on without it meanwhile
            try:
                if size + sum(each.codes.nbytes for each in self._copies.values()) > MOST_BYTES:
                    self._copies = {}
                    self._reads.clear()
                self._copies[shares] = CoarseCopy(shares, self._rows)
            finally:
                self._making.release()
        return self._copies.get(shares)

    def scan(self, shares: Shares, query: Rows) -> Bounds | None:
        """Return bounds for every row. Shares that don't recur get them from a copy of each column, which all serve."""
        if copy := self.get(shares, len(self._rows)):
            return copy.bounds(query)
        if len(shares) == 1 or len(self._rows) * sum(column.size for column, _ in shares) > MOST_BYTES:
            return None
        copies = [(self.get(((column, 1.0),), len(self._rows)), share) for column, share in shares]
        parts = [(copy.bounds(query), share) for copy, share in copies if copy]
        if len(parts) < len(shares):
            return None
        lower: Floats = np.array([share for _, share in parts], np.float32) @ np.array(
            [each.lower for each, _ in parts]
        )
        return Bounds(lower, sum(bounds.slack * share for bounds, share in parts))
