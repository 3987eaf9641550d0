"""One committed state in memory, shared by every thread that reads it."""

import sqlite3
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.cache import Cache
from cbir_faiss.features.layout import Column, Layout, Rows
from cbir_faiss.search.collection import Label, Selection, Slots
from cbir_faiss.search.plan import Plan
from cbir_faiss.search.weighting import Doubles, Floats, Weighting, is_whole
from cbir_faiss.store import catalog
from cbir_faiss.store.derived import DerivedIndexes
from cbir_faiss.store.files import map_file, prefetch

if TYPE_CHECKING:
    from cbir_faiss.search.reduced_index import ReducedIndex
    from cbir_faiss.search.whole_index import WholeIndex

PREFETCHED = 3000  # rows: a one-shot query's. Past those, the system's own reading ahead warms the whole file.


class Snapshot:
    """It takes from the `earlier` snapshot whatever a commit left alone, so following a writer is cheap."""

    def __init__(
        self, folder: Path, connection: sqlite3.Connection, version: bytes, earlier: "Snapshot | None"
    ) -> None:
        self.folder, self.version = folder, version
        self.state = state = catalog.read_state(connection, folder)
        if earlier and (earlier.state.generation != state.generation or earlier.removed > state.slots - state.total):
            earlier = None
        self.layout: Layout = earlier.layout if earlier else Layout(state.specs)
        self.labels: Cache[int, Label] = earlier.labels if earlier else Cache(100_000)
        """Labels whose rows have passed their checksums."""
        self.plans: dict[str | None, Plan] = {}
        self.selections: Cache[str, LocalSelection] = Cache(16)

        self._map = map_file(folder / state.rows_file) if state.slots else None
        self._bytes = state.slots * self.layout.width * 2
        self.check_size()
        words = np.frombuffer(self._map or b"", np.uint16, self._bytes // 2)
        self.rows: Rows = words.reshape(state.slots, self.layout.width)
        self._to_prefetch: int = earlier._to_prefetch if earlier else PREFETCHED

        self.removed: int = state.slots - state.total
        self.live = np.ones(state.slots, bool)
        if earlier:
            self.live[: len(earlier.live)] = earlier.live[: state.slots]
        known = earlier.removed if earlier else 0
        gone = catalog.slots_of(connection, "SELECT slot FROM removed WHERE position > ?", [known])
        self.live[gone[(gone >= 0) & (gone < state.slots)]] = False
        if np.count_nonzero(self.live) != state.total:
            raise catalog.damaged(folder, "its list of removed images is altered")

        self.derived: DerivedIndexes | None = None
        if earlier and earlier.state.derived == state.derived:
            self.derived = earlier.derived
        elif state.derived:
            self.derived = DerivedIndexes(folder, state.derived, self.layout, self.rows, self.live)
        self.everything = LocalSelection(self.live, self.derived)

    def read(self, slots: Slots, start: int, stop: int | None) -> Rows:
        if self._to_prefetch > 0 and self._map:
            width = 2 * self.layout.width
            prefetch(self._map, (slots[: self._to_prefetch] * width).tolist(), width)
            self._to_prefetch -= len(slots)
        return self.rows[slots, start:stop]

    def check_size(self) -> None:
        """Touching a mapped page beyond the end of its file would kill the process."""
        if self._bytes and (self._map is None or min(self._map.size(), len(self._map)) < self._bytes):
            raise catalog.damaged(self.folder, f"{self.state.rows_file} is missing or cut off")


class LocalSelection(Selection):
    def __init__(self, mask: NDArray[np.bool_], derived: DerivedIndexes | None, notes: tuple[str, ...] = ()) -> None:
        self.count = int(np.count_nonzero(mask))
        self.notes = notes
        self._mask = mask
        self._derived = derived
        self._covered = derived.record.covered if derived else 0

    @cached_property
    def slots(self) -> Slots:
        return self._mask.nonzero()[0]

    @cached_property
    def unindexed(self) -> Slots:
        return self._mask[self._covered :].nonzero()[0] + self._covered

    @cached_property
    def _bitmap(self) -> NDArray[np.uint8] | None:
        indexed = self._mask[: self._covered]
        return None if indexed.all() else np.packbits(indexed, bitorder="little")

    def holds(self, slots: Slots) -> NDArray[np.bool_]:
        return self._mask[slots]

    def shortlist(self, weighting: Weighting, queries: Rows, size: int) -> list[Slots]:
        assert self._derived  # without it, every slot is unindexed and nobody asks
        index = cast("ReducedIndex", self._derived.holding(weighting.reduced_weights))
        return index.search(weighting, queries, size, self._bitmap, self.count)

    def lower_bounds(self, column: Column, query: Rows, components: Doubles | None) -> Floats | None:
        if not (self._derived and is_whole(column)):
            return None
        bounds = cast("WholeIndex", self._derived.holding([column.name])).lower_bounds(
            query, components, len(self._mask)
        )
        return bounds if self.count == len(bounds) else bounds[self.slots]
