"""Between the catalog's serial numbers and the slots of the rows file.

Each row that is ever appended gets the next serial number, and the `slot` columns of the catalog's tables hold those.
They never change, so compaction has nothing to update there, however large the index is. A row's slot is its place in
the current rows file. The two are equal until the first compaction, and are always in the same order.
"""

import sqlite3
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.entry import digest
from cbir_faiss.backends.folder.header import FolderHeader
from cbir_faiss.cache import Cache
from cbir_faiss.vectors.arrays import Slots

Serials: TypeAlias = NDArray[np.int64]


class Numbering(NamedTuple):
    """The numbering of one rows file."""

    kept: Serials
    """The serial numbers of the rows that the file began with. Later rows follow without gaps."""
    dropped: int
    """How many serial numbers have no row in the file."""

    def slots(self, serials: Serials) -> Slots:
        """Return the slot of each serial number, or -1 if its row was dropped."""
        if not self.dropped:
            return serials
        later = np.where(serials >= len(self.kept) + self.dropped, serials - self.dropped, -1)
        if not len(self.kept):
            return later
        places = self.kept.searchsorted(serials)
        return np.where(self.kept.take(places, mode="clip") == serials, places, later)

    def slot(self, serial: int) -> int:
        """Do as `slots` does, for one."""
        return int(self.slots(np.array([serial]))[0]) if self.dropped else serial

    def serials(self, slots: Slots) -> Serials:
        """Return the serial number of each slot."""
        if not len(self.kept):
            return slots + self.dropped
        return np.where(slots < len(self.kept), self.kept.take(slots, mode="clip"), slots + self.dropped)


_by_generation: Cache[str, Numbering] = Cache(4)


def read_numbering(connection: sqlite3.Connection, header: FolderHeader, folder: Path) -> Numbering:
    """Return the numbering of the rows file that `header` names."""
    if not header.dropped:
        return Numbering(np.empty(0, np.int64), 0)
    numbering = _by_generation.get(header.generation)
    if numbering is None:
        packed, stored = connection.execute("SELECT serials, digest FROM compacted").fetchone() or (None, None)
        if not isinstance(packed, bytes) or digest(packed) != stored:
            raise catalog.damaged(folder, "its list of compacted rows is altered")
        numbering = _by_generation[header.generation] = Numbering(np.frombuffer(packed, "<i8"), header.dropped)
    return numbering


def write_numbering(connection: sqlite3.Connection, header: FolderHeader, numbering: Numbering) -> None:
    """Store the numbering of a new rows file."""
    packed = numbering.kept.astype("<i8").tobytes()
    connection.execute("DELETE FROM compacted")
    connection.execute("INSERT INTO compacted VALUES (?, ?)", (packed, digest(packed)))
    header.dropped = numbering.dropped
