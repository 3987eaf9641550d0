"""What all snapshots of one commit share: its header, its mapped files, and what was fetched so far."""

import sqlite3
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.ann_files import AnnFiles
from cbir_faiss.backends.folder.files import map_file, prefetch
from cbir_faiss.backends.folder.selection import FolderSelection
from cbir_faiss.backends.interface import Record
from cbir_faiss.cache import Cache
from cbir_faiss.vectors.arrays import Rows, Slots
from cbir_faiss.vectors.rows import RowFormat

PREFETCHED = 3000  # about the rows of a one-shot query; after those, the system's read-ahead warms the file


class SnapshotCache:
    """It takes from the `earlier` commit whatever this one left alone, so following a writer is cheap."""

    def __init__(
        self, folder: Path, connection: sqlite3.Connection, commit: str, earlier: "SnapshotCache | None"
    ) -> None:
        self.folder, self.commit = folder, commit
        self.header = header = catalog.read_header(connection, folder)
        if earlier and (
            earlier.header.generation != header.generation or earlier.removed > header.slots - header.total
        ):
            earlier = None
        self.row_format: RowFormat = earlier.row_format if earlier else RowFormat(header.specs)
        self.records: Cache[int, Record] = (
            earlier.records if earlier and earlier.header.edits == header.edits else Cache(100_000)
        )
        """Records whose rows have passed their checksums."""
        self.memo: dict[object, Any] = {}
        self.selections: Cache[str, FolderSelection] = Cache(16)

        self._map = map_file(folder / header.rows_file) if header.slots else None
        self._bytes = header.slots * self.row_format.width * 2
        self.check_size()
        values = np.frombuffer(self._map or b"", np.uint16, self._bytes // 2)
        self.rows: Rows = values.reshape(header.slots, self.row_format.width)
        self._to_prefetch: int = earlier._to_prefetch if earlier else PREFETCHED

        self.removed: int = header.slots - header.total
        self.live = np.ones(header.slots, bool)
        if earlier:
            self.live[: len(earlier.live)] = earlier.live[: header.slots]
        known = earlier.removed if earlier else 0
        gone = catalog.slots_of(connection.execute, "SELECT slot FROM removed WHERE position > ?", [known])
        self.live[gone[(gone >= 0) & (gone < header.slots)]] = False
        if np.count_nonzero(self.live) != header.total:
            raise catalog.damaged(folder, "its list of removed images is altered")

        self.ann: AnnFiles | None = None
        if earlier and earlier.header.ann == header.ann:
            self.ann = earlier.ann
        elif header.ann:
            self.ann = AnnFiles(folder, header.ann, self.row_format, self.rows, self.live)
        self.everything = FolderSelection(self.live, self.ann)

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
