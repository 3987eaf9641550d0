"""1 − histogram intersection, which is half the L1 distance.

A bin is stored as one uint16, in fixed point, and a histogram's bins always total exactly `FULL`.
"""

from collections.abc import Sequence

import numpy as np

from cbir_faiss.errors import InputError
from cbir_faiss.vectors.arrays import Doubles, Features, Floats, Rows
from cbir_faiss.vectors.metrics.column import Column

FULL = 65535


class Intersection(Column):
    metric = "intersection"
    values_per_number = 1
    index_kind = "fast-scan"
    # Squares overstate large differences, which lie along the main axes. See benchmarks/constants.py.
    whitening = 0.1

    def pack(self, features: Features) -> Rows:
        return Histograms([self]).pack(features)

    def unpack(self, values: Rows) -> Floats:
        return np.multiply(values, np.float32(1 / FULL), dtype=np.float32)

    def distances(self, values: Rows, query: Rows, components: Doubles | None = None) -> Doubles:
        weights = np.ones(self.size) if components is None else components
        result: Doubles = np.vecdot(np.maximum(values, query) - np.minimum(values, query), weights / (2 * FULL))
        return result

    def embed(self, values: Rows) -> Floats:
        shares = self.unpack(values)
        np.sqrt(shares, out=shares)
        return shares

    @property
    def reduced_size(self) -> int:
        return int(2.5 * self.size**0.5)


class Histograms:
    """Histogram columns that lie side by side in a row, so that one array operation serves them all."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns, self.start, self.stop = tuple(columns), columns[0].start, columns[-1].stop
        self._sizes = np.array([column.size for column in columns])
        self._offsets = self._sizes.cumsum() - self._sizes

    def pack(self, features: Features) -> Rows:
        bins = np.concatenate([column.vector(features) for column in self.columns], dtype=np.float64)
        totals = np.add.reduceat(bins, self._offsets)
        listed = totals.tolist()
        if not (bins[bins.argmin()] >= 0 and min(listed) > 1e-30 and max(listed) < 1e30):
            valid = (np.minimum.reduceat(bins, self._offsets) >= 0) & (totals > 1e-30) & (totals < 1e30)
            name = self.columns[valid.argmin()].name
            raise InputError(f'"{name}" is a histogram: no bin may be negative, NaN or infinite, nor all zero.')
        # Rounding the running sum, not each bin, makes every total exact, so sums can't overflow 16 bits.
        # The nudge rounds exact halves, which plain counts give, the same way whichever column comes first.
        bins *= (FULL / totals).repeat(self._sizes)
        bins[0] += 1e-6
        edges = np.rint(np.add.accumulate(bins))
        bins[0] = edges[0]
        np.subtract(edges[1:], edges[:-1], out=bins[1:])
        return bins.astype(np.uint16)

    def distances(self, values: Rows, query: Rows) -> Doubles:
        """Return each histogram's distance, with shape (rows, columns). This overwrites `values`."""
        np.minimum(values, query, out=values)
        # In 16 bits, ~overlap is FULL − overlap.
        result: Doubles = ~np.add.reduceat(values, self._offsets, 1, np.uint16) / FULL
        return result


def split_histograms(columns: Sequence[Column]) -> tuple[list[Histograms], list[Column]]:
    """Return the columns in row order: the histograms joined with their neighbors, and the others."""
    runs: list[list[Column]] = []
    others = []
    for column in sorted(columns, key=lambda column: column.start):
        if not isinstance(column, Intersection):
            others.append(column)
        elif runs and runs[-1][-1].stop == column.start:
            runs[-1].append(column)
        else:
            runs.append([column])
    return [Histograms(run) for run in runs], others
