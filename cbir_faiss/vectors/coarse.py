"""Copies of histograms in 8 bits, which give lower bounds on their distances many times faster than the rows do.

Bins are weighted, merged, dithered, clipped to 255 and rounded. Merging and clipping can only shrink a difference, and
rounding moves it by no more than both rounding errors. So the L1 distance of two codes, less those errors, is a proved
bound. Dithering makes the errors cancel, which gives a far tighter bound that fails less than once in a billion. Either
way, a copy changes a search's time and not its hits.
"""

import math
from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.vectors.arrays import Doubles, Floats, Rows, Slots, batches
from cbir_faiss.vectors.merging import merge_bins
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.intersection import FULL

Codes: TypeAlias = NDArray[np.uint8]
Shares: TypeAlias = tuple[tuple[Column, float | tuple[float, ...]], ...]
"""Histogram columns in row order, each with its share of a distance, or with a weight for each bin."""

SAMPLE = 512  # rows
UNCLIPPED = 0.9999  # the share of the bins that fit in 8 bits
BLOCK = 64  # rows that stay in the processor's cache
MOST_INSERTED = 200  # OpenCV sorts by insertion, which is slow for more
CAUTION = 1.5  # times the mean loss from merging, which few distances exceed


class Bounds(NamedTuple):
    """Lower bounds on some distances."""

    lower: Floats
    slack: float = 0
    """What was taken off for rounding."""
    loss: float = 0
    """About the largest share of a distance that merging loses."""

    def reach(self, lower: float) -> float:
        """Return about the most that a true distance is, given its bound."""
        return (lower + self.slack) * (1 + self.loss)


class CoarseCopy:
    """An 8-bit copy of some histograms, scaled by their shares, so that one pass compares them all."""

    def __init__(self, shares: Shares, rows: Rows, capacity: int, most_bytes: int) -> None:
        """Make an empty copy with room for `capacity` rows like `rows`, in about `most_bytes` at most."""
        import cv2

        self._cv2 = cv2
        bins = np.concatenate([np.arange(column.start, column.stop) for column, _ in shares])
        self._bins = slice(bins[0], bins[-1] + 1) if bins[-1] - bins[0] < len(bins) else bins
        sample = rows[:: max(len(rows) // SAMPLE, 1)]
        weighted = [np.multiply(column.of(sample), share, dtype=np.float32) for column, share in shares]
        labels, loss = merge_bins(weighted, most_bytes // capacity)
        width, self._loss = int(labels.max()) + 1, CAUTION * loss
        self._labels = labels + width * np.arange(BLOCK)[:, None]
        self._gains = np.concatenate([np.full(column.size, share) for column, share in shares])
        merged = np.concatenate([self._merged(some) for some in batches(sample, BLOCK)])
        step = float(np.quantile(merged, UNCLIPPED) or FULL) / 255
        self._gains, self._unit = self._gains / step, step / (2 * FULL)
        self._dither = np.random.default_rng(0).random(width)  # and the half that makes a cast round
        self._likely_error = (width * math.log(1e9) / 2) ** 0.5  # by Hoeffding's inequality
        self.codes, self.filled, self._error = np.empty((capacity, width), np.uint8), 0, 0.0

    def fill(self, rows: Rows) -> None:
        """Encode those of the rows that are new. Other threads may use the earlier ones meanwhile."""
        for some in batches(rows[self.filled :], BLOCK):
            self.codes[self.filled : self.filled + len(some)], error = self._encode(some)
            self._error = max(self._error, error)
            self.filled += len(some)

    def bounds(self, query: Rows, count: int) -> Bounds:
        """Return at most Σ share·distance from the query row, for each of the first `count` rows."""
        code, error = self._encode(query[None])
        slack = (self._error + error + 1) * self._unit  # the margin is more than float32 can lose
        lower = np.multiply(self._distances(code, self.codes[:count]), self._unit, dtype=np.float32)
        lower -= slack
        return Bounds(lower, slack, self._loss)

    def closest(self, query: Rows, slots: Slots, count: int, most: int) -> Iterator[tuple[Slots, float]]:
        """Yield the slots that may be as close as the `count` that seem closest, and then the closest `most`.

        Each time, also yield a distance that the other slots all but surely exceed.
        """
        code = self._scaled(query[None]).astype(np.uint8)
        places, distances = self._sorted(code, self.codes.take(slots, 0), most + 1)
        count = bisect(distances, distances[count] * (1 + self._loss) + self._likely_error)
        for stop in (count, most) if count < most else [most]:
            yield slots.take(places[:stop]), (distances[stop] - self._likely_error) * self._unit

    def _sorted(self, code: Codes, codes: Codes, count: int) -> tuple[NDArray[np.integer], list[int]]:
        """Return the places of the `count` codes that are closest to one, in order, and their distances."""
        if count > MOST_INSERTED:
            distances = self._distances(code, codes)
            order = distances.argsort()[:count]
            return order, distances[order].tolist()
        # This way round, OpenCV doesn't wake its threads, which would take longer than the work.
        cv2 = self._cv2
        found, places = cv2.batchDistance(code, codes, cv2.CV_32S, None, None, cv2.NORM_L1, count)
        return places[0], found[0].tolist()

    def _distances(self, code: Codes, codes: Codes) -> NDArray[np.int32]:
        # OpenCV's binding only gives nearest neighbors, so each row asks for its nearest among one query.
        found, _ = self._cv2.batchDistance(codes, code, self._cv2.CV_32S, normType=self._cv2.NORM_L1, K=1)
        return np.asarray(found, np.int32).ravel()

    def _merged(self, rows: Rows) -> Doubles:
        sums = np.bincount(self._labels[: len(rows)].ravel(), (rows[:, self._bins] * self._gains).ravel())
        return cast(Doubles, sums.reshape(len(rows), -1))

    def _scaled(self, rows: Rows) -> Doubles:
        scaled = self._merged(rows)
        scaled += self._dither
        return np.minimum(scaled, 255.5, out=scaled)

    def _encode(self, rows: Rows) -> tuple[Codes, float]:
        """Return the codes, and the largest total rounding error of a row."""
        scaled = self._scaled(rows)
        codes = scaled.astype(np.uint8)
        scaled -= codes
        scaled -= 0.5
        return codes, float(np.abs(scaled, out=scaled).sum(axis=1).max())
