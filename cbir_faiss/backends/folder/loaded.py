"""One committed state in memory, shared by every thread that reads it."""

import sqlite3
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.ann_files import AnnFiles
from cbir_faiss.backends.folder.files import map_file, prefetch
from cbir_faiss.backends.interface import Record, Selection, Slots
from cbir_faiss.cache import Cache
from cbir_faiss.ranking.plan import Plan
from cbir_faiss.ranking.weighting import Doubles, Floats, Weighting, is_whole
from cbir_faiss.vectors.rows import Column, RowFormat, Rows

if TYPE_CHECKING:
    from cbir_faiss.ann.fast_scan import FastScanIndex
    from cbir_faiss.ann.flat import FlatIndex

PREFETCHED = 3000  # rows: a one-shot query's. Past those, the system's own reading ahead warms the whole file.


class LoadedCommit:
    """It takes from the `earlier` loaded whatever a commit left alone, so following a writer is cheap."""

    def __init__(
        self, folder: Path, connection: sqlite3.Connection, version: bytes, earlier: "LoadedCommit | None"
    ) -> None:
        self.folder, self.version = folder, version
        self.header = header = catalog.read_header(connection, folder)
        if earlier and (
            earlier.header.generation != header.generation or earlier.removed > header.slots - header.total
        ):
            earlier = None
        self.row_format: RowFormat = earlier.row_format if earlier else RowFormat(header.specs)
        self.records: Cache[int, Record] = earlier.records if earlier else Cache(100_000)
        """Labels whose rows have passed their checksums."""
        self.plans: dict[str | None, Plan] = {}
        self.selections: Cache[str, FolderSelection] = Cache(16)

        self._map = map_file(folder / header.rows_file) if header.slots else None
        self._bytes = header.slots * self.row_format.width * 2
        self.check_size()
        words = np.frombuffer(self._map or b"", np.uint16, self._bytes // 2)
        self.rows: Rows = words.reshape(header.slots, self.row_format.width)
        self._to_prefetch: int = earlier._to_prefetch if earlier else PREFETCHED

        self.removed: int = header.slots - header.total
        self.live = np.ones(header.slots, bool)
        if earlier:
            self.live[: len(earlier.live)] = earlier.live[: header.slots]
        known = earlier.removed if earlier else 0
        gone = catalog.slots_of(connection, "SELECT slot FROM removed WHERE position > ?", [known])
        self.live[gone[(gone >= 0) & (gone < header.slots)]] = False
        if np.count_nonzero(self.live) != header.total:
            raise catalog.damaged(folder, "its list of removed images is altered")

        self.derived: AnnFiles | None = None
        if earlier and earlier.header.derived == header.derived:
            self.derived = earlier.derived
        elif header.derived:
            self.derived = AnnFiles(folder, header.derived, self.row_format, self.rows, self.live)
        self.everything = FolderSelection(self.live, self.derived)

    def read(self, slots: Slots, start: int, stop: int | None) -> Rows:
        if self._to_prefetch > 0 and self._map:
            width = 2 * self.row_format.width
            prefetch(self._map, (slots[: self._to_prefetch] * width).tolist(), width)
            self._to_prefetch -= len(slots)
        return self.rows[slots, start:stop]

    def check_size(self) -> None:
        """Touching a mapped page beyond the end of its file would kill the process."""
        if self._bytes and (self._map is None or min(self._map.size(), len(self._map)) < self._bytes):
            raise catalog.damaged(self.folder, f"{self.header.rows_file} is missing or cut off")


class FolderSelection(Selection):
    def __init__(self, mask: NDArray[np.bool_], derived: AnnFiles | None, notes: tuple[str, ...] = ()) -> None:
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
        index = cast("FastScanIndex", self._derived.holding(weighting.reduced_weights))
        return index.search(weighting, queries, size, self._bitmap, self.count)

    def lower_bounds(self, column: Column, query: Rows, components: Doubles | None) -> Floats | None:
        if not (self._derived and is_whole(column)):
            return None
        bounds = cast("FlatIndex", self._derived.holding([column.name])).lower_bounds(
            query, components, len(self._mask)
        )
        return bounds if self.count == len(bounds) else bounds[self.slots]
