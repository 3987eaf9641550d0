"""An image's vectors, packed into one row of 16-bit words.

A histogram takes a word a bin, in fixed point, and always totals exactly `FULL`. Any other vector
is float32, at two words a number.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cbir_faiss.descriptors.base import Metric, Vector
from cbir_faiss.errors import InputError
from cbir_faiss.vectors.spec import Spec

Rows: TypeAlias = NDArray[np.uint16]
Features: TypeAlias = Mapping[str, ArrayLike]

FULL = 65535
LARGEST = 1e12  # squares must stay within float32

# Once glibc has freed a block this large, it stops giving smaller ones back to the system.
# Without this, every batch of pictures or rows would fault its working memory in again.
np.empty(30 * 2**20, np.uint8)


class Column(NamedTuple):
    """Where one descriptor lies in a row."""

    name: str
    start: int
    stop: int
    size: int
    metric: Metric
    pieces: int

    def of(self, rows: Rows) -> Rows:
        return rows[..., self.start : self.stop]

    def unpack(self, words: Rows) -> Vector:
        """Return the numbers that this column's words stand for."""
        if self.metric == "intersection":
            return np.multiply(words, np.float32(1 / FULL), dtype=np.float32)
        return np.ascontiguousarray(words).view(np.float32)


class Run(NamedTuple):
    """Histograms that lie side by side, so that one array operation serves them all."""

    start: int
    stop: int
    columns: tuple[Column, ...]
    offsets: NDArray[np.intp]
    sizes: NDArray[np.intp]


class RowFormat:
    """The columns of a row, in the order of `specs`."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self.specs = dict(specs)
        self.columns: dict[str, Column] = {}
        self.width = 0
        for name, spec in specs.items():
            stop = self.width + (spec.size if spec.metric == "intersection" else 2 * spec.size)
            self.columns[name] = Column(name, self.width, stop, spec.size, spec.metric, spec.pieces)
            self.width = stop

    def column(self, name: str) -> Column:
        if name not in self.columns:
            held = ", ".join(sorted(self.columns))
            raise InputError(f'no descriptor named "{name}" in this index. It has: {held}.')
        return self.columns[name]

    def pack(self, features: Features, names: tuple[str, ...]) -> Rows:
        """Return a row that holds the named features, and zeros elsewhere."""
        row = np.zeros(self.width, np.uint16)
        runs, others = split(self, names)
        for run in runs:
            row[run.start : run.stop] = _fixed_point(run, features)
        for column in others:
            row[column.start : column.stop] = _floats(column, _vector(features, column)).view(np.uint16)
        return row

    def unpack(self, row: Rows, names: Iterable[str]) -> dict[str, Vector]:
        columns = (self.columns[name] for name in names)
        return {column.name: column.unpack(column.of(row)) for column in columns}

    def copy(self, names: Iterable[str], source: "RowFormat", rows: Rows, into: Rows) -> None:
        """Copy the named columns from `rows`, which are laid out as `source`."""
        for name in names:
            self.columns[name].of(into)[...] = source.columns[name].of(rows)


@lru_cache(maxsize=512)
def split(row_format: RowFormat, names: tuple[str, ...]) -> tuple[list[Run], list[Column]]:
    """Return the named columns, in row order, as runs of histograms and the others."""
    groups: list[list[Column]] = []
    others = []
    for column in sorted(map(row_format.column, names), key=lambda column: column.start):
        if column.metric != "intersection":
            others.append(column)
        elif groups and groups[-1][-1].stop == column.start:
            groups[-1].append(column)
        else:
            groups.append([column])
    runs = []
    for group in groups:
        sizes = np.array([column.size for column in group])
        runs.append(Run(group[0].start, group[-1].stop, tuple(group), sizes.cumsum() - sizes, sizes))
    return runs, others


def _vector(features: Features, column: Column) -> NDArray[np.floating]:
    try:
        vector = np.asarray(features[column.name])
    except KeyError:
        raise InputError(f'the features have no "{column.name}".') from None
    except ValueError:
        vector = np.array(None)
    if vector.shape != (column.size,) or vector.dtype.kind not in "fiub":
        raise InputError(f'"{column.name}" takes {column.size} numbers, not {vector.dtype} with shape {vector.shape}.')
    return vector


def _fixed_point(run: Run, features: Features) -> NDArray[np.float64]:
    bins = np.concatenate([_vector(features, column) for column in run.columns]).astype(np.float64)
    totals = np.add.reduceat(bins, run.offsets)
    listed = totals.tolist()
    if not (bins[bins.argmin()] >= 0 and min(listed) > 1e-30 and max(listed) < 1e30):
        valid = (np.minimum.reduceat(bins, run.offsets) >= 0) & (totals > 1e-30) & (totals < 1e30)
        name = run.columns[valid.argmin()].name
        raise InputError(f'"{name}" is a histogram: no bin may be negative, NaN or infinite, nor all zero.')
    # Rounding the running sum, not each bin, makes every total exact, so sums can't overflow 16 bits.
    # The nudge sends exact halves, which plain counts give, the same way wherever the run starts.
    bins *= (FULL / totals).repeat(run.sizes)
    bins[0] += 1e-6
    edges = np.rint(np.add.accumulate(bins))
    bins[0] = edges[0]
    np.subtract(edges[1:], edges[:-1], out=bins[1:])
    return bins


def _floats(column: Column, vector: NDArray[np.floating]) -> Vector:
    if not np.abs(vector).max() <= np.float64(LARGEST):
        raise InputError(f'"{column.name}" has a number that is NaN, infinite or beyond ±{LARGEST:g}.')
    if column.metric == "cosine":
        length = np.linalg.norm(vector.astype(np.float64))
        if not length:
            raise InputError(f'"{column.name}" is all zero, so it has no direction for cosine distance.')
        if abs(length - 1) > 1e-6:  # a stored vector packs to itself
            vector = vector / length
    return vector.astype(np.float32)
