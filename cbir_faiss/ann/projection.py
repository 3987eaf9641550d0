"""PCA of long descriptors. Each is reduced on its own, so that a query can still weight each descriptor."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from cbir_faiss.ann.interface import Arrays
from cbir_faiss.ann.rescaling import Cosines, lift, rescale
from cbir_faiss.vectors.arrays import Floats, Rows, Slots
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.intersection import FULL, Intersection

TRAINING_ROWS = 4096
MOST_DIMENSIONS = 256  # for one descriptor
REACH = 3  # standard deviations; see benchmarks/constants.py
LINEAR = 1000  # a reach so long that no root levels off
FREQUENCY = 2  # of the cosine term, in radians for each standard deviation; see benchmarks/constants.py
STEEPENING = 1.35  # what that term adds to small differences, in units of their squares, among many descriptors
# The largest standard deviation of a coordinate. FAISS encodes a lifted x as the nearest lifted level, and if x were
# large, x² would decide that, whatever the sign.
SPREAD = 0.02
ORIGIN, SATURATION, COSINES = "*origin", "*saturation", "*cosines"  # no descriptor's name has an asterisk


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
    """Σ w·(distance over a descriptor's coordinates) follows the weighted distance, among neighbors."""

    def __init__(self, columns: Sequence[Column], arrays: Arrays) -> None:
        """`arrays` has each column's basis, of shape (size, dimensions), its saturation, and all the origins."""
        self.arrays, self._origin = arrays, arrays[ORIGIN]
        self.cosines = Cosines(*arrays[COSINES]) if COSINES in arrays else None
        """Older files have none, and give the plain squared distance."""
        self._names = [column.name for column in columns]
        self._lengths = np.array([arrays[name].shape[1] for name in self._names])
        self._starts = self._lengths.cumsum() - self._lengths
        self.dimensions = len(self._origin)
        # `points` saturates all histograms in one pass, in the units of their stored values.
        histograms = [column for column in columns if isinstance(column, Intersection)]
        self._width = max((column.stop for column in histograms), default=0)
        self._centers, self._slopes = np.zeros((2, self._width), np.float32)
        self._steps: list[tuple[Column | None, slice, Floats]] = []
        for column in columns:
            place, basis = slice(column.start, column.stop), arrays[column.name]
            if column in histograms:
                center, reach = arrays.get(column.name + SATURATION, (0, LINEAR))  # older files have none
                self._centers[place], self._slopes[place] = center * FULL**0.5, 1 / (reach * FULL**0.5)
                basis = (basis.T * reach).T.copy()
            self._steps.append((None if column in histograms else column, place, basis))

    @classmethod
    def train(cls, columns: Sequence[Column], sample: Rows) -> Self:
        arrays, origins, cosines = {}, [], []
        for column in columns:
            values = column.of(sample)
            if (present := values.any(axis=1)).any():  # an image that lacks the descriptor has zeros
                values = values[present]
            points, gains = column.embed(values), np.ones(column.size, np.float32)
            if isinstance(column, Intersection):
                center, reach, gains = _saturation(points)
                arrays[column.name + SATURATION] = np.array([center, reach])
                points = reach * np.tanh((points - center) / reach)
            # The term weighs descriptors against each other. For one alone it would only add noise.
            steepening = STEEPENING * (1 - 1 / len(columns)) if isinstance(column, Intersection) else 0
            basis, origin, own_cosines = _fit(column, values, points * gains, steepening)
            arrays[column.name] = basis * gains[:, None]
            origins.append(origin)
            cosines.append(own_cosines)
        amplitudes, frequencies = np.hstack(cosines)
        gain = SPREAD * frequencies.min() / FREQUENCY
        arrays |= {column.name: gain * arrays[column.name] for column in columns}
        arrays[ORIGIN] = gain * np.concatenate(origins)
        arrays[COSINES] = np.array([gain**2 * amplitudes, frequencies / gain])
        return cls(columns, arrays)

    def points(self, rows: Rows) -> Floats:
        bins = np.sqrt(rows[:, : self._width], dtype=np.float32)
        bins -= self._centers
        bins *= self._slopes
        np.tanh(bins, out=bins)
        # Unlike a matrix product, vecmat rounds a row the same way whatever rows come with it.
        pieces = [
            np.vecmat(bins[:, place] if column is None else column.embed(rows[:, place]), basis)
            for column, place, basis in self._steps
        ]
        points: Floats = np.concatenate(pieces, axis=1)
        points -= self._origin
        return points

    def weights(self, weights: Mapping[str, float]) -> Floats:
        """Return each coordinate's weight, the largest being 1, from those of the descriptors."""
        largest = max(weights.values())
        return np.array([weights.get(name, 0) / largest for name in self._names], np.float32).repeat(self._lengths)

    def against_norms(self, weights: Mapping[str, float], rows: Rows) -> Floats:
        """Return the rescaled queries for points that end in each descriptor's Σ x², as PostgreSQL's format 1 has."""
        rescaled = rescale(self.points(rows), self.weights(weights))
        return np.hstack([rescaled[:, 0::2], rescaled[:, 1::2][:, self._starts]])


def _saturation(roots: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each bin's center, reach and gain, which make squared differences of the roots follow L1 distance.

    Squares overstate one large difference, so roots level off by a tanh, at their reach from the center. A sparse
    histogram's don't, as its few large bins are all that it says.
    """
    shares, spreads = np.square(roots), roots.std(axis=0) + 1e-6
    is_sparse = np.mean(shares < 0.1 / shares.shape[1]) > 0.4
    reach = np.full_like(spreads, LINEAR) if is_sparse else REACH * spreads
    gains = np.sqrt(np.abs(shares - shares.mean(axis=0)).mean(axis=0) + 1e-7) / spreads
    return roots.mean(axis=0), reach, np.minimum(gains, 4 * np.median(gains))


def _fit(column: Column, values: Rows, points: Floats, steepening: float) -> tuple[Floats, Floats, Cosines]:
    """Return the principal axes of the values' `points`, rotated and scaled; their mean along those; and cosines."""
    dimensions = min(column.size, column.reduced_size, MOST_DIMENSIONS)
    mean, variances, axes = principal_axes(points)
    if variances[-1] > 0:
        axes *= (variances / variances[-1]).clip(1e-4) ** -column.whitening
    # A random rotation evens out the variance, which suits an equal number of bits for every coordinate.
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(dimensions, dimensions)))
    basis = (axes[:, -dimensions:] @ rotation).astype(np.float32)
    reduced = (points - mean) @ basis
    scale = _scale(column, values, reduced, _cosines(reduced, steepening))
    basis *= scale
    return basis, mean @ basis, _cosines(scale * reduced, steepening)


def _cosines(points: Floats, steepening: float) -> Cosines:
    """Return the cosine terms that suit centered points, whose coordinates all vary about equally."""
    frequencies = np.full(points.shape[1], FREQUENCY / max(points.std(), 1e-6), np.float32)
    return Cosines(2 * steepening / frequencies**2, frequencies)


def _scale(column: Column, values: Rows, points: Floats, cosines: Cosines) -> float:
    """Return the factor that makes the distances between points vary as much as true ones, among neighbors.

    It matches their variance rather than their mean, as an offset that all neighbors share leaves their order alone.
    """
    probes, count = values[:48], max(len(points) // 20, min(len(points), 8))
    apart = -rescale(points[: len(probes)], np.ones(points.shape[1]), cosines) @ lift(points, cosines).T
    np.fill_diagonal(apart, apart.max())
    neighbors = apart.argpartition(count - 1, axis=1)[:, :count]
    true = np.array([column.distances(values[near], probe) for probe, near in zip(probes, neighbors, strict=True)])
    reduced = np.take_along_axis(apart, neighbors, axis=1).astype(np.float64)
    wanted, found = true.var(axis=1).sum(), reduced.var(axis=1).sum()
    return float(wanted / found) ** 0.25 if wanted and found else 1.0
