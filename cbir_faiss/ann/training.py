"""Which FAISS indexes a collection gets. Each is a part: the names of the descriptors that it holds."""

from collections.abc import Container, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cbir_faiss.ann.projection import TRAINING_ROWS, Projection, training_sample
from cbir_faiss.backends.interface import Slots
from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.ranking.weighting import is_reduced, is_whole
from cbir_faiss.vectors.rows import RowFormat, Rows

if TYPE_CHECKING:
    from cbir_faiss.ann.fast_scan import FastScanIndex
    from cbir_faiss.ann.flat import FlatIndex

Part: TypeAlias = tuple[str, ...]
FaissIndex: TypeAlias = "FastScanIndex | FlatIndex"

KDEH = ("kdeh-hsv", "kdeh-rg", "kdeh-hue", "kdeh-edge")  # what palettes and the paper's rankings weight
MEDIUM = 4000  # images: from here, the default preset has an index of its own, which is quicker to scan
LARGE = 40_000  # from here, every preset and long vector has, and reduced indexes are split into cells
CELLS_PER_ROOT = 2.5  # of the number of images
ROWS_PER_CELL = 32  # to train on


def choose_parts(row_format: RowFormat, total: int) -> list[Part]:
    """Return the parts, smallest first. A query uses the first that has all its reduced descriptors."""
    reduced = tuple(name for name, column in row_format.columns.items() if is_reduced(column))
    groups: list[Container[str]] = [reduced]
    if total >= LARGE:
        vectors = ([name] for name in reduced if row_format.columns[name].metric != "intersection")
        groups += [*WEIGHTS.values(), KDEH, *vectors]
    elif total >= MEDIUM:
        groups += [WEIGHTS["similar"]]
    parts = [tuple(name for name in reduced if name in group) for group in groups]
    parts += [(name,) for name, column in row_format.columns.items() if is_whole(column)]
    return sorted(filter(None, dict.fromkeys(parts)), key=len)


class Trainer:
    """Makes empty indexes that suit the rows at `slots`. The parts share one projection."""

    def __init__(self, row_format: RowFormat, rows: Rows, slots: Slots) -> None:
        self._row_format = row_format
        self._cells = int(CELLS_PER_ROOT * len(slots) ** 0.5) if len(slots) >= LARGE else 0
        self._sample = rows[training_sample(slots, max(TRAINING_ROWS, ROWS_PER_CELL * self._cells))]

    @cached_property
    def _projection(self) -> Projection:
        return Projection.train(self._row_format, self._sample[:TRAINING_ROWS])

    def train(self, part: Part) -> FaissIndex:
        from cbir_faiss.ann.fast_scan import FastScanIndex
        from cbir_faiss.ann.flat import FlatIndex

        if is_whole(column := self._row_format.columns[part[0]]):
            return FlatIndex.train(column, self._sample)
        return FastScanIndex.train(self._projection.only(part), self._sample, self._cells)


def load(row_format: RowFormat, part: Part, index: Any, arrays: Mapping[str, np.ndarray]) -> FaissIndex:
    """Return a part from what its `freeze` gave."""
    from cbir_faiss.ann.fast_scan import FastScanIndex
    from cbir_faiss.ann.flat import FlatIndex

    column = row_format.columns[part[0]]
    return (
        FlatIndex(column, arrays, index) if is_whole(column) else FastScanIndex(Projection(row_format, arrays), index)
    )
