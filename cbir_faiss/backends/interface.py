"""What the layers above need from a back end. It takes and gives arrays, and knows nothing of rankings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from cbir_faiss.backends.header import Header
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.models import Metadata, Where
from cbir_faiss.vectors.arrays import Doubles, Floats, Mask, Rows, Slots
from cbir_faiss.vectors.coarse import Bounds, CoarseCopy, Shares
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.rows import RowFormat

KeyKind: TypeAlias = Literal["text", "number", "date"]


class Record(NamedTuple):
    """An image's id, its upright size in pixels, and as JSON the metadata that was `given` or read from its file."""

    id: str
    width: int
    height: int
    given: str

    def metadata(self) -> Metadata:
        """Return a new dict of the image's folder, width and height, with `given` written over them."""
        metadata: Metadata = {"folder": self.id.rpartition("/")[0], "width": self.width, "height": self.height}
        if self.given != "{}":
            metadata.update(from_json(self.given))
        return metadata


class Groups(NamedTuple):
    """The images that have a metadata key, in order of slot, and a number for each one's value."""

    slots: Slots
    codes: NDArray[np.int64]
    sizes: NDArray[np.int64]
    """How many images have each number."""

    def most_hits(self, total: int, left_out: Slots | None) -> int:
        """Return how many groups an index of `total` images has, but for those that are wholly left out."""
        groups = len(self.sizes) + total - len(self.slots)
        if left_out is None or groups > len(left_out) + 1000:  # so many that a few less change nothing
            return groups
        codes, counts = np.unique(self.of(left_out), return_counts=True)
        kept = np.count_nonzero(counts[codes >= 0] < self.sizes[codes[codes >= 0]])
        return groups - len(codes) + int(kept)

    def of(self, slots: Slots) -> NDArray[np.int64]:
        """Return the group of each slot. An image without the key gets a negative number of its own."""
        if not len(self.slots):
            return ~slots
        places = self.slots.searchsorted(slots)
        return np.where(self.slots.take(places, mode="clip") == slots, self.codes.take(places, mode="clip"), ~slots)


class Selection(ABC):
    """The images that a query may return."""

    count: int
    """How many there are. A remote back end may estimate it, so use it only to choose a method."""
    notes: tuple[str, ...] = ()
    has_cosines = False
    """Whether the distances that find `candidates` have the cosine terms of `ann.rescaling`, and so miss less."""

    @cached_property
    @abstractmethod
    def slots(self) -> Slots:
        """All of them, in rising order."""

    @cached_property
    @abstractmethod
    def unindexed(self) -> Slots:
        """Those that `candidates` can't find, because they are newer than the FAISS indexes."""

    @abstractmethod
    def holds(self, slots: Slots) -> Mask:
        """Return which of `slots` are selected."""

    @abstractmethod
    def candidates(self, weights: Mapping[str, float], queries: Rows, size: int) -> Iterable[Slots]:
        """Return up to `size` likely neighbors of each query row by the weighted descriptors, best first."""

    @abstractmethod
    def lower_bounds(self, column: Column, query: Rows, components: Doubles | None) -> Floats | None:
        """Return a bound on the distance of each of `slots`, or None unless that is cheaper than the distance."""

    def coarse_bounds(self, shares: Shares, query: Rows) -> Bounds | None:
        """Return bounds on some histograms' part of the distance of each of `slots`, if there is a quick way to."""
        return None

    def coarse_copy(self, shares: Shares, reads: int) -> CoarseCopy | None:
        """Return a copy that bounds the distances of `candidates`, if that beats reading so many of their rows."""
        return None


class Snapshot(ABC):
    """A consistent, read-only view of one commit of an index."""

    def __init__(self, commit: str, header: Header, row_format: RowFormat, memo: dict[object, Any]) -> None:
        self.commit = commit
        """Differs after every commit, and between indexes."""
        self.header, self.row_format = header, row_format
        self.total, self.missing = header.total, header.missing
        self.memo = memo
        """For whatever was worked out and may be needed again. All snapshots of one commit share it."""

    @abstractmethod
    def find(self, ids: Sequence[str]) -> Slots:
        """Return the slots of `ids`, or raise UnknownIdError."""

    @abstractmethod
    def select(self, where: Where | None = None, names: Sequence[str] = ()) -> Selection:
        """Return the images that meet `where` and have all the named descriptors."""

    @abstractmethod
    def read(self, slots: Slots, start: int = 0, stop: int | None = None) -> Rows:
        """Return a copy of the values `start:stop` of the slots' rows."""

    @abstractmethod
    def records(self, slots: Slots) -> list[Record]: ...

    @abstractmethod
    def ids(self, offset: int, limit: int, where: Where | None = None) -> list[str]:
        """Return a slice of the sorted ids of the images that meet `where`."""

    @abstractmethod
    def slots_by_id(self) -> Slots:
        """Return every image's slot, in order of id."""

    @abstractmethod
    def find_known(self, ids: Sequence[str]) -> Slots:
        """Return the slots of those `ids` that the index has, in any order."""

    @abstractmethod
    def groups(self, key: str) -> Groups:
        """Return the images grouped by their values of a metadata key."""

    @abstractmethod
    def metadata_keys(self) -> dict[str, KeyKind]:
        """Return each metadata key, with the kind of range that it can be filtered by."""

    @abstractmethod
    def metadata_values(self, key: str, prefix: str, limit: int) -> list[str]:
        """Return the commonest values of a key that start with `prefix`, in any letter case."""

    @abstractmethod
    def thumbnail(self, id: str) -> bytes:
        """Return a small JPEG of the image, or raise ImageError if its file is gone or has changed."""

    def content(self, id: str) -> bytes:
        """Return the best picture at hand: the bytes of the image's file, or else the copy that the index keeps.

        Raises ImageError if its file is gone or has changed since it was indexed.
        """
        return self.thumbnail(id)

    def path(self, id: str) -> Path | None:
        """Return where the image's file is or was last seen, or None if it has none on this machine."""
        return None

    def find_with(self, ids: Sequence[str], names: Sequence[str]) -> Slots:
        """Return the slots of images that must have the named descriptors."""
        slots = self.find(ids)
        for name in self.missing.keys() & names if self.missing else ():
            held = self.select(None, [name]).holds(slots)
            if not held.all():
                raise InputError(f'{quoted(ids[int(held.argmin())])} has no "{name}" vector yet.')
        return slots

    def held_by(self, slot: int) -> list[str]:
        """Return the descriptors that the image has."""
        slots = np.array([slot])
        return [
            name
            for name in self.row_format.columns
            if name not in self.missing or self.select(None, [name]).holds(slots)[0]
        ]


class Source(Snapshot):
    """A snapshot that can be published."""

    @abstractmethod
    def checksums(self) -> Iterator[tuple[int, int]]:
        """Yield each image's slot, and a checksum of its record and row, in order of slot."""


class Backend(Protocol):
    """An open index. Threads can share one."""

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Open a view of the latest commit."""

    def close(self) -> None: ...
