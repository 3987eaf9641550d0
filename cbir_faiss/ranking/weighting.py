"""A query's weights, and the true distances that they give."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError
from cbir_faiss.vectors.arrays import Doubles, Floats, Rows, Slots, batches
from cbir_faiss.vectors.coarse import Shares
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.intersection import Histograms, split_histograms
from cbir_faiss.vectors.rows import RowFormat

CACHE_VALUES = 400_000  # rows are compared in blocks that fit the processor's cache
PAIRWISE_ROWS = 512


class _Terms(NamedTuple):
    """What is the same for all weightings of one set of descriptors."""

    runs: list[Histograms]
    others: list[Column]
    columns: list[Column]
    names: tuple[str, ...]
    reduced: tuple[bool, ...]
    block: int


@lru_cache(maxsize=512)
def _terms(row_format: RowFormat, names: tuple[str, ...], by_component: tuple[str, ...]) -> _Terms:
    if unfit := [name for name in names if not row_format.column(name).ranks]:
        raise InputError(f'"{unfit[0]}" is for match, so a search can\'t weight it.')
    plain = [row_format.column(name) for name in names if name not in by_component]
    runs, others = split_histograms(plain)
    others += [row_format.column(name) for name in names if name in by_component]
    columns = [column for run in runs for column in run.columns] + others
    return _Terms(
        runs,
        others,
        columns,
        tuple(column.name for column in columns),
        tuple(column.index_kind == "fast-scan" and column in plain for column in columns),
        max(CACHE_VALUES // sum(column.stop - column.start for column in columns), 32),
    )


class Weighting:
    """A query's weights, checked against a row format. Arrays follow the order of `names`.

    A descriptor is `reduced` if FAISS can find candidates by it: it is held after PCA, and has a single weight.
    """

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
                self.components[name], self.weights[name] = row_format.column(name).component_weights(weight), 1.0
                useful = useful or any(weight)
            elif weight:
                self.weights[name], useful = weight, True
            else:
                row_format.column(name)  # a misspelled name is an error even at weight 0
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
        shares = [self.weights[name] / total for name in self.names]
        self.shares = np.array(shares)
        self.effective_count = 1 / sum([share * share for share in shares])
        """The number of descriptors if their weights are equal, and less if they aren't."""
        self.histograms: Shares = tuple(
            zip(self.columns[: len(self.columns) - len(self._others)], shares, strict=False)
        )
        """The histograms that have a single weight."""

    def measure(self, snapshot: Snapshot, query: Rows, slots: Slots) -> Doubles:
        """Return each descriptor's distance from the query row, with shape (slots, names)."""
        if len(slots) > 2 * self._block:
            return np.concatenate([self.measure(snapshot, query, some) for some in batches(slots, self._block)])
        parts = [
            run.distances(snapshot.read(slots, run.start, run.stop), query[run.start : run.stop]) for run in self._runs
        ]
        for column in self._others:
            values = snapshot.read(slots, column.start, column.stop)
            parts.append(column.distances(values, column.of(query), self.components.get(column.name))[:, None])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def measure_all(self, snapshot: Snapshot, queries: Rows, slots: Slots) -> Iterator[Doubles]:
        """Yield what `measure` gives each query row, a block of slots at a time, with shape (queries, slots, names).

        Each row is read once for all the queries, which is several times quicker.
        """
        from cbir_faiss.ann.pairwise import histogram_distances

        for some in batches(slots, PAIRWISE_ROWS):
            rows = snapshot.read(some)
            parts = [histogram_distances(column.of(queries), column.of(rows)) for column, _ in self.histograms]
            for column in self._others:
                values, components = column.of(rows), self.components.get(column.name)
                parts.append(np.array([column.distances(values, column.of(query), components) for query in queries]))
            yield np.stack(parts, axis=2)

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
        pieces = [run.columns[0].embed(rows[:, run.start : run.stop]) for run in self._runs]  # histograms embed alike
        pieces += [column.embed(column.of(rows)) for column in self._others]
        points = pieces[0] if len(pieces) == 1 and self._runs else np.concatenate(pieces, axis=1)
        points *= self._scales
        return points

    @cached_property
    def _scales(self) -> Floats:
        squares = [
            np.full(column.size // column.pieces, column.embedded_weight(share)) * self.components.get(column.name, 1)
            for column, share in zip(self.columns, self.shares.tolist(), strict=True)
        ]
        scales: Floats = np.sqrt(np.concatenate(squares), dtype=np.float32)
        return scales
