"""True distances: each descriptor's, and their weighted mean."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.interface import Slots, Snapshot, batches
from cbir_faiss.errors import InputError
from cbir_faiss.vectors.rows import FULL, Column, RowFormat, Rows, Run, split

Doubles: TypeAlias = NDArray[np.float64]
Floats: TypeAlias = NDArray[np.float32]

CACHE_WORDS = 400_000  # rows are compared in blocks that fit the processor's cache
WHOLE_SIZE = 32


def is_whole(column: Column) -> bool:
    """Whether FAISS holds this column unreduced, as it does moments."""
    return column.metric == "euclidean" and column.size <= WHOLE_SIZE


def is_reduced(column: Column) -> bool:
    """Whether FAISS holds this column in reduced form, as it does histograms."""
    return column.metric != "best-pair" and not is_whole(column)


class _Terms(NamedTuple):
    """What is the same for all weightings of one set of descriptors."""

    runs: list[Run]
    others: list[Column]
    columns: list[Column]
    names: tuple[str, ...]
    reduced: tuple[bool, ...]
    block: int


@lru_cache(maxsize=512)
def _terms(row_format: RowFormat, names: tuple[str, ...], by_component: tuple[str, ...]) -> _Terms:
    plain = tuple(name for name in names if name not in by_component)
    runs, others = split(row_format, plain)
    others = others + [row_format.column(name) for name in names if name in by_component]
    columns = [column for run in runs for column in run.columns] + others
    return _Terms(
        runs,
        others,
        columns,
        tuple(column.name for column in columns),
        tuple(is_reduced(column) and column.name in plain for column in columns),
        max(CACHE_WORDS // sum(column.stop - column.start for column in columns), 32),
    )


class Weighting:
    """A query's weights, checked against a row_format. Arrays follow the order of `names`."""

    def __init__(
        self,
        row_format: RowFormat,
        weights: Mapping[str, float | list[float]],
        components: Mapping[str, Doubles] | None = None,
    ) -> None:
        self.row_format = row_format
        self.components = dict(components) if components else {}
        self.weights: dict[str, float] = {}
        useful = False
        for name, weight in weights.items():
            if isinstance(weight, list):
                self.components[name], self.weights[name] = _components(row_format.column(name), weight), 1.0
                useful = useful or any(weight)
            elif weight:
                self.weights[name], useful = weight, True
            else:
                row_format.column(name)
        if not useful:
            raise InputError("every weight is zero: give at least one descriptor a positive weight.")
        terms = _terms(row_format, tuple(self.weights), tuple(self.components))
        self._runs, self._others, self.columns, self.names, self.reduced, self._block = terms
        self.all_reduced = all(self.reduced)
        self.reduced_weights = (
            self.weights
            if self.all_reduced
            else {name: self.weights[name] for name in compress(self.names, self.reduced)}
        )
        total = sum(self.weights.values())
        self.shares = np.array([self.weights[name] / total for name in self.names])

    def measure(self, snapshot: Snapshot, query: Rows, slots: Slots) -> Doubles:
        """Return each descriptor's distance from the query row, with shape (slots, names)."""
        if len(slots) > 2 * self._block:
            return np.concatenate([self.measure(snapshot, query, some) for some in batches(slots, self._block)])
        parts = []
        for start, stop, _, offsets, _ in self._runs:
            bins = snapshot.read(slots, start, stop)
            np.minimum(bins, query[start:stop], out=bins)
            # For 16 bits, ~overlap is FULL − overlap.
            parts.append(~np.add.reduceat(bins, offsets, 1, np.uint16) / FULL)
        for column in self._others:
            words = snapshot.read(slots, column.start, column.stop)
            parts.append(distances(column, words, column.of(query), self.components.get(column.name))[:, None])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def mean(self, parts: Doubles) -> Doubles:
        # Not a matrix product, which can round equal rows differently and so break ties.
        means: Doubles = np.vecdot(parts, self.shares)
        return means

    def only(self, name: str) -> "Weighting":
        return Weighting(self.row_format, {name: 1.0}, self.components)

    def points(self, rows: Rows) -> Floats:
        """Return a point for each row, such that Euclidean distance roughly follows the weighted distance.

        All pairs of points then cost one matrix product.
        """
        parts = [np.sqrt(rows[:, run.start : run.stop], dtype=np.float32) for run in self._runs]
        parts += [coordinates(column, column.of(rows)) for column in self._others]
        points = np.concatenate(parts, axis=1) if self._others or len(parts) > 1 else parts[0]
        points *= self._scales
        return points

    @cached_property
    def _scales(self) -> Floats:
        squares = []
        for column, share in zip(self.columns, self.shares.tolist(), strict=True):
            square = share**2 if column.metric == "euclidean" else share / (2 if column in self._others else 2 * FULL)
            squares.append(np.full(column.size // column.pieces, square) * self.components.get(column.name, 1))
        scales: Floats = np.sqrt(np.concatenate(squares), dtype=np.float32)
        return scales


def _components(column: Column, weights: list[float]) -> Doubles:
    if column.metric == "best-pair":
        raise InputError(f'"{column.name}" takes one weight, not a list.')
    if len(weights) != column.size:
        raise InputError(f'"{column.name}" has {column.size} components, but {len(weights)} weights were given.')
    return np.array(weights)


def distances(column: Column, words: Rows, query: Rows, components: Doubles | None = None) -> Doubles:
    """Return one descriptor's distance between each row of `words` and the query's words."""
    weights = np.ones(column.size) if components is None else components
    if column.metric == "best-pair":
        pieces = column.unpack(words).reshape(len(words), column.pieces, 1, column.size // column.pieces)
        wanted = column.unpack(query).reshape(column.pieces, -1)
        apart = np.abs(pieces - wanted[wanted.any(axis=1)]).sum(axis=3, dtype=np.float64) / 2
        result = np.where(pieces.any(axis=3), apart, 1).min(axis=(1, 2), initial=1)
    elif column.metric == "intersection":
        result = np.vecdot(np.maximum(words, query) - np.minimum(words, query), weights / (2 * FULL))
    else:
        differences = np.subtract(column.unpack(words), column.unpack(query), dtype=np.float64)
        squared = np.vecdot(np.square(differences, out=differences), weights)
        # Cosine vectors have length 1, so half their squared distance is 1 − cosine.
        result = np.sqrt(squared) if column.metric == "euclidean" else squared / 2
    return np.asarray(result)


def coordinates(column: Column, words: Rows) -> Floats:
    """Return the vectors in a space where Euclidean distance follows the column's own."""
    values = column.unpack(words)
    if column.metric == "best-pair":
        values = values.reshape(len(values), column.pieces, -1).sum(axis=1)
        values /= values.sum(axis=1, keepdims=True).clip(1e-9)
    if column.metric in ("intersection", "best-pair"):
        np.sqrt(values, out=values)
    return values


def squared_distances(left: Floats, right: Floats) -> Floats:
    """Return the squared Euclidean distance of every pair of points."""
    products: Floats = left @ right.T
    products *= -2
    products += np.vecdot(left, left)[:, None]
    products += np.vecdot(right, right)
    np.abs(products, out=products)  # rounding can dip below 0
    return products
