"""Each image's class: its parent folder, or a metadata column."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.interface import Record, Selection, Snapshot
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.ranking.probe import ranks
from cbir_faiss.text import composed, spellings
from cbir_faiss.vectors.arrays import Slots

Codes = NDArray[np.int64]


class Classes(NamedTuple):
    slots: Slots
    ids: list[str]
    codes: Codes
    """Each image's place in `names`, or −1 if it has no class."""
    names: list[str]
    ranks: NDArray[np.intp]
    """Each image's place in order of id."""
    places: NDArray[np.intp] | None
    """Each slot's position here, unless slots are too sparse for a table, as in a database."""

    def positions_of(self, slots: Slots) -> NDArray[np.intp]:
        return self.slots.searchsorted(slots) if self.places is None else self.places[slots]

    def ranks_of(self, slots: Slots) -> NDArray[np.intp]:
        return self.ranks[self.positions_of(slots)]

    def with_company(self) -> Codes:
        """Return the positions of the images whose class has another member, in order of id."""
        sizes = np.bincount(self.codes + 1)
        positions = ((self.codes >= 0) & (sizes[self.codes + 1] > 1)).nonzero()[0]
        return positions[self.ranks[positions].argsort()]


def _value(record: Record, column: str | None) -> object:
    if not column:
        return record.id.rpartition("/")[0]
    metadata = record.metadata()
    return next((metadata[key] for key in spellings(column) if key in metadata), None)


def read_classes(snapshot: Snapshot, selection: Selection, column: str | None) -> Classes:
    records = snapshot.records(selection.slots)
    values = (_value(record, column) for record in records)
    texts = [None if value in (None, "") else composed(str(value)) for value in values]
    sizes = Counter(text for text in texts if text is not None)
    if len(sizes) < 2 or max(sizes.values()) < 2:
        source = f"the metadata column {quoted(column)}" if column else "parent folders"
        found = f"{len(sizes)} class{'' if len(sizes) == 1 else 'es'}" if len(sizes) < 2 else "one image a class"
        raise InputError(
            f"this needs two classes or more, and a class of two images or more, but {source} gave {found}."
        )
    codes = {name: code for code, name in enumerate(sorted(sizes))}
    in_order = np.array([-1 if text is None else codes[text] for text in texts], np.int64)
    ids = [record.id for record in records]
    slots = selection.slots
    places = slots.searchsorted(np.arange(slots[-1] + 1)) if slots[-1] < 10 * snapshot.total else None
    return Classes(slots, ids, in_order, list(codes), ranks(ids), places)
