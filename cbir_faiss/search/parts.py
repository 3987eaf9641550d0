"""Which FAISS indexes a collection gets. Each is a part: the names of the descriptors that it holds."""

from collections.abc import Container, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.features.layout import Layout, Rows
from cbir_faiss.search.collection import Slots
from cbir_faiss.search.projection import TRAINING_ROWS, Projection, training_sample
from cbir_faiss.search.weighting import is_reduced, is_whole

if TYPE_CHECKING:
    from cbir_faiss.search.reduced_index import ReducedIndex
    from cbir_faiss.search.whole_index import WholeIndex

Part: TypeAlias = tuple[str, ...]
FaissIndex: TypeAlias = "ReducedIndex | WholeIndex"

KDEH = ("kdeh-hsv", "kdeh-rg", "kdeh-hue", "kdeh-edge")  # what palettes and the paper's rankings weight
MEDIUM = 4000  # images: from here, the default preset has an index of its own, which is quicker to scan
LARGE = 40_000  # from here, every preset and long vector has, and reduced indexes are split into cells
CELLS_PER_ROOT = 2.5  # of the number of images
ROWS_PER_CELL = 32  # to train on


def choose_parts(layout: Layout, total: int) -> list[Part]:
    """Return the parts, smallest first. A query uses the first that has all its reduced descriptors."""
    reduced = tuple(name for name, column in layout.columns.items() if is_reduced(column))
    groups: list[Container[str]] = [reduced]
    if total >= LARGE:
        vectors = ([name] for name in reduced if layout.columns[name].metric != "intersection")
        groups += [*WEIGHTS.values(), KDEH, *vectors]
    elif total >= MEDIUM:
        groups += [WEIGHTS["similar"]]
    parts = [tuple(name for name in reduced if name in group) for group in groups]
    parts += [(name,) for name, column in layout.columns.items() if is_whole(column)]
    return sorted(filter(None, dict.fromkeys(parts)), key=len)


class Trainer:
    """Makes empty indexes that suit the rows at `slots`. The parts share one projection."""

    def __init__(self, layout: Layout, rows: Rows, slots: Slots) -> None:
        self._layout = layout
        self._cells = int(CELLS_PER_ROOT * len(slots) ** 0.5) if len(slots) >= LARGE else 0
        self._sample = rows[training_sample(slots, max(TRAINING_ROWS, ROWS_PER_CELL * self._cells))]

    @cached_property
    def _projection(self) -> Projection:
        return Projection.train(self._layout, self._sample[:TRAINING_ROWS])

    def train(self, part: Part) -> FaissIndex:
        from cbir_faiss.search.reduced_index import ReducedIndex
        from cbir_faiss.search.whole_index import WholeIndex

        if is_whole(column := self._layout.columns[part[0]]):
            return WholeIndex.train(column, self._sample)
        return ReducedIndex.train(self._projection.only(part), self._sample, self._cells)


def load(layout: Layout, part: Part, index: Any, arrays: Mapping[str, np.ndarray]) -> FaissIndex:
    """Return a part from what its `freeze` gave."""
    from cbir_faiss.search.reduced_index import ReducedIndex
    from cbir_faiss.search.whole_index import WholeIndex

    column = layout.columns[part[0]]
    return WholeIndex(column, arrays, index) if is_whole(column) else ReducedIndex(Projection(layout, arrays), index)
