"""Long descriptors, reduced to a few coordinates each, so that a query can still weight each descriptor."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from cbir_faiss.features.layout import Column, Layout, Rows
from cbir_faiss.search.collection import Slots
from cbir_faiss.search.rescaling import rescale
from cbir_faiss.search.weighting import (
    Floats,
    Weighting,
    coordinates,
    distances,
    is_reduced,
    squared_distances,
)

TRAINING_ROWS = 8192


def training_sample(slots: Slots) -> Slots:
    """Return the same random few of `slots` every time."""
    return np.sort(np.random.default_rng(0).permutation(slots)[:TRAINING_ROWS])


class Block(NamedTuple):
    """One descriptor's reduction."""

    column: Column
    basis: Floats
    """Shape (size, dimensions)."""
    origin: Floats
    span: slice


class Projection:
    """Σ w·(squared distance within a block) approximates the weighted distance, among near neighbors."""

    def __init__(self, layout: Layout, arrays: Mapping[str, np.ndarray]) -> None:
        self.blocks: dict[str, Block] = {}
        self.dimensions = 0
        for name, column in layout.columns.items():
            if is_reduced(column):
                basis = np.array(arrays[f"basis {name}"])
                span = slice(self.dimensions, self.dimensions + basis.shape[1])
                self.blocks[name] = Block(column, basis, np.array(arrays[f"origin {name}"]), span)
                self.dimensions = span.stop

    @classmethod
    def train(cls, layout: Layout, sample: Rows) -> Self:
        arrays = {}
        for name, column in layout.columns.items():
            if is_reduced(column):
                words = column.of(sample)
                present = words[words.any(axis=1)]  # an image that lacks the descriptor has zeros
                arrays[f"basis {name}"], arrays[f"origin {name}"] = _fit(column, present if len(present) else words)
        return cls(layout, arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        bases = {f"basis {name}": block.basis for name, block in self.blocks.items()}
        return bases | {f"origin {name}": block.origin for name, block in self.blocks.items()}

    def points(self, rows: Rows) -> Floats:
        return np.hstack([_project(block, rows) for block in self.blocks.values()])

    def weighted(self, weighting: Weighting, rows: Rows) -> tuple[Floats, Floats]:
        """Return the queries' points, and the weight of each coordinate."""
        points = np.zeros((len(rows), self.dimensions), np.float32)
        weights = np.zeros(self.dimensions, np.float32)
        for name, share, reduced in zip(weighting.names, weighting.shares, weighting.reduced, strict=True):
            if reduced:
                block = self.blocks[name]
                points[:, block.span] = _project(block, rows)
                weights[block.span] = share
        return points, weights / (weights.max() or 1)

    def with_norms(self, rows: Rows) -> Floats:
        """Return points with one Σ x² a descriptor, which is all that unquantized search needs of `lift`."""
        points = self.points(rows)
        return np.hstack([points, np.add.reduceat(np.square(points), self._starts(), axis=1)])

    def against_norms(self, weighting: Weighting, rows: Rows) -> Floats:
        """Return the rescaled queries for `with_norms`."""
        rescaled = rescale(*self.weighted(weighting, rows))
        return np.hstack([rescaled[:, 0::2], rescaled[:, 1::2][:, self._starts()]])

    def _starts(self) -> list[int]:
        return [block.span.start for block in self.blocks.values()]


def _project(block: Block, rows: Rows) -> Floats:
    return coordinates(block.column, block.column.of(rows)) @ block.basis - block.origin


def _dimensions(column: Column) -> int:
    wanted = 2 * column.size**0.5 if column.metric == "intersection" else max(column.size / 3, 32)
    return min(column.size, int(wanted), 256)


def _fit(column: Column, words: Rows) -> tuple[Floats, Floats]:
    values = coordinates(column, words)
    mean = values.mean(axis=0)
    centered = (values - mean).astype(np.float64)
    _, axes = np.linalg.eigh(centered.T @ centered)
    dimensions = _dimensions(column)
    # A random turn evens out the variance, which suits an equal number of bits for every coordinate.
    turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(dimensions, dimensions)))
    basis = axes[:, -dimensions:] @ turn
    basis *= _scale(column, words, (centered @ basis).astype(np.float32))
    return basis.astype(np.float32), (mean @ basis).astype(np.float32)


def _scale(column: Column, words: Rows, points: Floats) -> float:
    """Return the factor that makes squared distances between points match true ones, among neighbors."""
    probes = np.arange(0, len(points), max(len(points) // 64, 1))
    squared = squared_distances(points[probes], points)
    neighbors = squared.argsort(axis=1)[:, : max(len(points) // 20, 2)]
    true = sum(
        distances(column, words[near], words[probe]).sum() for probe, near in zip(probes, neighbors, strict=True)
    )
    reduced = np.take_along_axis(squared, neighbors, axis=1).sum(dtype=np.float64)
    return float(true / reduced) ** 0.5 if true and reduced else 1.0
