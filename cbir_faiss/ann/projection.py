"""Long descriptors, reduced to a few coordinates each, so that a query can still weight each descriptor."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from cbir_faiss.ann.rescaling import rescale
from cbir_faiss.backends.interface import Slots
from cbir_faiss.ranking.weighting import Floats, Weighting, coordinates, distances, is_reduced, squared_distances
from cbir_faiss.vectors.rows import FULL, Column, RowFormat, Rows

TRAINING_ROWS = 4096
FLATTENING = 0.07  # the power of its variance that an axis is divided by
ORIGIN = "*origin"  # no descriptor has such a name


def training_sample(slots: Slots, size: int = TRAINING_ROWS) -> Slots:
    """Return the same random few of `slots` every time."""
    return np.random.default_rng(0).permutation(slots)[:size]


class Projection:
    """Σ w·(squared distance over a descriptor's coordinates) follows the weighted distance, among neighbors."""

    def __init__(self, row_format: RowFormat, arrays: Mapping[str, np.ndarray]) -> None:
        """`arrays` has each descriptor's basis, of shape (size, dimensions), and all the origins end to end."""
        self._row_format, self._origin = row_format, arrays[ORIGIN]
        self._bases = {column: arrays[name] for name, column in row_format.columns.items() if name in arrays}
        self._lengths = np.array([basis.shape[1] for basis in self._bases.values()])
        self._starts = self._lengths.cumsum() - self._lengths
        self._names, self._words = [column.name for column in self._bases], max(column.stop for column in self._bases)
        self.dimensions = len(self._origin)
        # Laid out ahead, as every query takes these steps. A histogram's scale goes into its basis.
        self._steps = [
            (None, np.s_[..., column.start : column.stop], basis * np.float32(FULL**-0.5))
            if column.metric == "intersection"
            else (column, np.s_[..., column.start : column.stop], basis)
            for column, basis in self._bases.items()
        ]

    @classmethod
    def train(cls, row_format: RowFormat, sample: Rows) -> Self:
        fits = {
            name: _fit(column, column.of(sample)) for name, column in row_format.columns.items() if is_reduced(column)
        }
        origin = np.concatenate([origin for _, origin in fits.values()])
        return cls(row_format, {name: basis for name, (basis, _) in fits.items()} | {ORIGIN: origin})

    def only(self, names: Sequence[str]) -> "Projection":
        kept = np.repeat([name in names for name in self._names], self._lengths)
        arrays = self.arrays()
        return Projection(self._row_format, {name: arrays[name] for name in names} | {ORIGIN: self._origin[kept]})

    def arrays(self) -> dict[str, np.ndarray]:
        return {column.name: basis for column, basis in self._bases.items()} | {ORIGIN: self._origin}

    def points(self, rows: Rows) -> Floats:
        roots = np.sqrt(rows[:, : self._words].astype(np.float32))  # every histogram's in one pass
        pieces = [
            (roots[words] if column is None else coordinates(column, rows[words])).dot(basis)
            for column, words, basis in self._steps
        ]
        points: Floats = np.concatenate(pieces, axis=1)
        points -= self._origin
        return points

    def weights(self, weighting: Weighting) -> Floats:
        """Return each coordinate's weight, the largest being 1."""
        weights = weighting.reduced_weights
        largest = max(weights.values())
        return np.array([weights.get(name, 0) / largest for name in self._names], np.float32).repeat(self._lengths)

    def with_norms(self, rows: Rows) -> Floats:
        """Return points with one Σ x² a descriptor, which is all that unquantized search needs of `lift`."""
        points = self.points(rows)
        return np.hstack([points, np.add.reduceat(np.square(points), self._starts, axis=1)])

    def against_norms(self, weighting: Weighting, rows: Rows) -> Floats:
        """Return the rescaled queries for `with_norms`."""
        rescaled = rescale(self.points(rows), self.weights(weighting))
        return np.hstack([rescaled[:, 0::2], rescaled[:, 1::2][:, self._starts]])


def _fit(column: Column, words: Rows) -> tuple[Floats, Floats]:
    """Return the principal axes, turned and scaled, and the mean along them."""
    if (present := words.any(axis=1)).any():  # an image that lacks the descriptor has zeros
        words = words[present]
    wanted = 2 * column.size**0.5 if column.metric == "intersection" else max(column.size / 3, 32)
    dimensions = min(column.size, int(wanted), 256)
    values = coordinates(column, words)
    mean = values.mean(axis=0)
    centered = values - mean
    variances, axes = np.linalg.eigh(centered.T @ centered)
    if column.metric == "intersection" and variances[-1] > 0:
        # Squares overstate large differences, and those lie along the main axes.
        axes *= (variances / variances[-1]).clip(1e-4) ** -FLATTENING
    # A random turn evens out the variance, which suits an equal number of bits for every coordinate.
    turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(dimensions, dimensions)))
    basis = (axes[:, -dimensions:] @ turn).astype(np.float32)
    basis *= _scale(column, words, centered @ basis)
    return basis, mean @ basis


def _scale(column: Column, words: Rows, points: Floats) -> float:
    """Return the factor that makes squared distances between points vary as much as true ones, among neighbors.

    Not their size: what all of a query's neighbors have in common doesn't change their order.
    """
    probes, count = words[:48], max(len(points) // 20, min(len(points), 8))
    squared = squared_distances(points[: len(probes)], points)
    np.fill_diagonal(squared, squared.max())
    neighbors = squared.argpartition(count - 1, axis=1)[:, :count]
    true = np.array([distances(column, words[near], probe) for probe, near in zip(probes, neighbors, strict=True)])
    reduced = np.take_along_axis(squared, neighbors, axis=1).astype(np.float64)
    wanted, found = true.var(axis=1).sum(), reduced.var(axis=1).sum()
    return float(wanted / found) ** 0.25 if wanted and found else 1.0
