"""What all snapshots of one commit share: its header, its mapped files, and what was fetched so far."""

import sqlite3
from typing import Any

import numpy as np

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.ann_files import AnnFiles
from cbir_faiss.backends.folder.coarse_copies import CoarseCopies
from cbir_faiss.backends.folder.mapped_rows import MappedRows
from cbir_faiss.backends.folder.numbering import read_numbering
from cbir_faiss.backends.folder.readers import Origin
from cbir_faiss.backends.folder.selection import FolderSelection
from cbir_faiss.backends.interface import Record
from cbir_faiss.cache import Cache
from cbir_faiss.vectors.arrays import Mask, Rows
from cbir_faiss.vectors.rows import RowFormat


class SnapshotCache:
    """It takes over from the `earlier` cache whatever has not changed, so that following a writer is cheap."""

    def __init__(
        self, origin: Origin, connection: sqlite3.Connection, commit: str, earlier: "SnapshotCache | None"
    ) -> None:
        self.origin, self.folder, self.commit = origin, origin.folder, commit
        self.header = header = catalog.read_header(connection, self.folder)
        if earlier and (earlier.origin != origin or earlier.header.generation != header.generation):
            earlier = None
        self.row_format: RowFormat = earlier.row_format if earlier else RowFormat(header.specs)
        self.numbering = read_numbering(connection, header, self.folder)
        self.memo: dict[object, Any] = {}
        self.selections: Cache[str, FolderSelection] = Cache(16)

        self.file = MappedRows(self.folder / header.rows_file, header.slots, self.row_format.width)
        self.rows = self.file.rows
        if earlier:
            self.file.to_prefetch = earlier.file.to_prefetch
        # A restored copy has the same generation, but may have had other changes since.
        ancestor = earlier if earlier and earlier.header.commit in header.ancestors else None
        unedited = ancestor and ancestor.header.edits == header.edits
        self.records: Cache[int, tuple[Record, int]] = ancestor.records if ancestor and unedited else Cache(100_000)
        """By slot, the records that were fetched, with their checksums."""
        self.live = self._read_live(connection, ancestor)
        """Which slots hold an image that has not been removed or replaced."""

        self.ann: AnnFiles | None = None
        if earlier and earlier.header.ann == header.ann and earlier.file.is_linked():
            self.ann = earlier.ann
        elif header.ann:
            self.ann = AnnFiles(self.folder, header.ann, self.row_format, self.rows, self.live)
        same_rows = ancestor or (earlier and earlier.ann is self.ann)
        self.coarse: CoarseCopies = earlier.coarse if earlier and same_rows else CoarseCopies()
        self.everything = self.selection(self.live)

    def selection(self, mask: Mask, notes: tuple[str, ...] = ()) -> FolderSelection:
        """Return the selection of the slots that are true in the mask."""
        return FolderSelection(mask, self.rows, self.ann, self.coarse, notes)

    def _read_live(self, connection: sqlite3.Connection, ancestor: "SnapshotCache | None") -> Mask:
        header = self.header
        live, known = np.ones(header.slots, bool), 0
        if ancestor:
            live[: len(ancestor.live)], known = ancestor.live, ancestor.header.slots - ancestor.header.total
        found = connection.execute(catalog.slot_column("SELECT slot FROM removed WHERE position > ?"), [known])
        removed = self.numbering.slots(catalog.as_array(found))
        live[removed[(removed >= 0) & (removed < header.slots)]] = False
        if np.count_nonzero(live) != header.total:
            raise catalog.damaged(self.folder, "its list of removed images is altered")
        return live

    def live_row(self, serial: int) -> Rows | None:
        """Return the row with a serial number, or None if no image has it."""
        slot = self.numbering.slot(serial)
        return self.rows[slot] if 0 <= slot < len(self.live) and self.live[slot] else None
