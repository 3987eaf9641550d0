"""PCA of long descriptors. Each is reduced on its own, so that a query can still weight each descriptor."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from cbir_faiss.ann.interface import Arrays
from cbir_faiss.ann.rescaling import rescale
from cbir_faiss.vectors.arrays import Floats, Rows, Slots, squared_distances
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.intersection import FULL, Intersection

TRAINING_ROWS = 4096
MOST_DIMENSIONS = 256  # for one descriptor
ORIGIN = "*origin"  # no descriptor has such a name


def training_sample(slots: Slots, size: int = TRAINING_ROWS) -> Slots:
    """Return the same random few of `slots` every time."""
    return np.random.default_rng(0).permutation(slots)[:size]


def principal_axes(points: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the points' mean, and the variances (times their number) and axes of their PCA, smallest first."""
    mean = points.mean(axis=0)
    centered = points - mean
    variances, axes = np.linalg.eigh(centered.T @ centered)
    return mean, variances, axes


class Projection:
    """Σ w·(squared distance over a descriptor's coordinates) follows the weighted distance, among neighbors."""

    def __init__(self, columns: Sequence[Column], arrays: Arrays) -> None:
        """`arrays` has each column's basis, of shape (size, dimensions), and all the origins end to end."""
        self.arrays, self._origin = arrays, arrays[ORIGIN]
        self._names, self._width = [column.name for column in columns], max(column.stop for column in columns)
        self._lengths = np.array([arrays[name].shape[1] for name in self._names])
        self._starts = self._lengths.cumsum() - self._lengths
        self.dimensions = len(self._origin)
        # `points` takes the roots of all histograms in one pass, which leaves their scale to the basis.
        self._steps = [
            (None, np.s_[..., column.start : column.stop], arrays[column.name] * np.float32(FULL**-0.5))
            if isinstance(column, Intersection)
            else (column, np.s_[..., column.start : column.stop], arrays[column.name])
            for column in columns
        ]

    @classmethod
    def train(cls, columns: Sequence[Column], sample: Rows) -> Self:
        fits = {column.name: _fit(column, column.of(sample)) for column in columns}
        origin = np.concatenate([origin for _, origin in fits.values()])
        return cls(columns, {name: basis for name, (basis, _) in fits.items()} | {ORIGIN: origin})

    def points(self, rows: Rows) -> Floats:
        roots = np.sqrt(rows[:, : self._width].astype(np.float32))
        pieces = [
            (roots[place] if column is None else column.embed(rows[place])).dot(basis)
            for column, place, basis in self._steps
        ]
        points: Floats = np.concatenate(pieces, axis=1)
        points -= self._origin
        return points

    def weights(self, weights: Mapping[str, float]) -> Floats:
        """Return each coordinate's weight, the largest being 1, from those of the descriptors."""
        largest = max(weights.values())
        return np.array([weights.get(name, 0) / largest for name in self._names], np.float32).repeat(self._lengths)

    def with_norms(self, rows: Rows) -> Floats:
        """Return points followed by each descriptor's Σ x². Without quantization, that can replace `lift`."""
        points = self.points(rows)
        return np.hstack([points, np.add.reduceat(np.square(points), self._starts, axis=1)])

    def against_norms(self, weights: Mapping[str, float], rows: Rows) -> Floats:
        """Return the rescaled queries for `with_norms`."""
        rescaled = rescale(self.points(rows), self.weights(weights))
        return np.hstack([rescaled[:, 0::2], rescaled[:, 1::2][:, self._starts]])


def _fit(column: Column, values: Rows) -> tuple[Floats, Floats]:
    """Return the principal axes, rotated and scaled, and the mean along them."""
    if (present := values.any(axis=1)).any():  # an image that lacks the descriptor has zeros
        values = values[present]
    dimensions = min(column.size, column.reduced_size, MOST_DIMENSIONS)
    points = column.embed(values)
    mean, variances, axes = principal_axes(points)
    if variances[-1] > 0:
        axes *= (variances / variances[-1]).clip(1e-4) ** -column.whitening
    # A random rotation evens out the variance, which suits an equal number of bits for every coordinate.
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(dimensions, dimensions)))
    basis = (axes[:, -dimensions:] @ rotation).astype(np.float32)
    basis *= _scale(column, values, (points - mean) @ basis)
    return basis, mean @ basis


def _scale(column: Column, values: Rows, points: Floats) -> float:
    """Return the factor that makes squared distances between points vary as much as true ones, among neighbors.

    It matches their variance rather than their mean, as an offset that all neighbors share leaves their order alone.
    """
    probes, count = values[:48], max(len(points) // 20, min(len(points), 8))
    squared = squared_distances(points[: len(probes)], points)
    np.fill_diagonal(squared, squared.max())
    neighbors = squared.argpartition(count - 1, axis=1)[:, :count]
    true = np.array([column.distances(values[near], probe) for probe, near in zip(probes, neighbors, strict=True)])
    reduced = np.take_along_axis(squared, neighbors, axis=1).astype(np.float64)
    wanted, found = true.var(axis=1).sum(), reduced.var(axis=1).sum()
    return float(wanted / found) ** 0.25 if wanted and found else 1.0
