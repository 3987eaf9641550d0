"""What ranking needs from a back end."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from cbir_faiss.errors import InputError
from cbir_faiss.models import Metadata, Preset, Where
from cbir_faiss.vectors.rows import Column, RowFormat, Rows

if TYPE_CHECKING:
    from cbir_faiss.ranking.plan import Plan
    from cbir_faiss.ranking.weighting import Weighting

Slots: TypeAlias = NDArray[np.int64]
"""Numbers that stand for images within one collection."""


class Record(NamedTuple):
    """What names a slot's image. `given` is the caller's metadata, as JSON."""

    id: str
    width: int
    height: int
    given: str

    def metadata(self) -> Metadata:
        """Return a new dict of the image's folder, width and height, and what the caller gave."""
        metadata: Metadata = {
            "folder": self.id.rpartition("/")[0],
            "width": self.width,
            "height": self.height,
        }
        if self.given != "{}":
            metadata.update(from_json(self.given))
        return metadata


class Selection(ABC):
    """The images that a query may return."""

    count: int
    notes: tuple[str, ...] = ()

    @cached_property
    @abstractmethod
    def slots(self) -> Slots:
        """All of them, in rising order."""

    @cached_property
    @abstractmethod
    def unindexed(self) -> Slots:
        """Those that `shortlist` can't find yet."""

    @abstractmethod
    def holds(self, slots: Slots) -> NDArray[np.bool_]:
        """Return which of `slots` are selected."""

    @abstractmethod
    def shortlist(self, weighting: "Weighting", queries: Rows, size: int) -> list[Slots]:
        """Return for each query up to `size` likely neighbors by the reduced descriptors, best first."""

    def lower_bounds(
        self, column: Column, query: Rows, components: NDArray[np.float64] | None
    ) -> NDArray[np.float32] | None:
        """Return a bound on the distance of each of `slots`, where that is cheaper than the distance."""
        return None


class Snapshot(ABC):
    """One committed state of an index. It doesn't change while a query runs."""

    version: object
    """Differs after every commit."""
    row_format: RowFormat
    saved_presets: Mapping[str, Preset]
    missing: Mapping[str, int]
    """For each descriptor that some images lack, how many do."""
    total: int
    plans: "dict[str | None, Plan]"
    """Each preset's plan, kept for as long as this state lasts."""

    @abstractmethod
    def find(self, ids: Sequence[str]) -> Slots:
        """Return the slots of `ids`, or raise UnknownIdError."""

    @abstractmethod
    def select(self, where: Where | None = None, names: Sequence[str] = ()) -> Selection:
        """Return the images that meet `where` and have all the named descriptors."""

    @abstractmethod
    def read(self, slots: Slots, start: int = 0, stop: int | None = None) -> Rows:
        """Return a copy of the words `start:stop` of the slots' rows."""

    @abstractmethod
    def records(self, slots: Slots) -> list[Record]: ...

    @abstractmethod
    def ids(self, offset: int, limit: int) -> list[str]:
        """Return a stretch of the sorted ids."""

    @abstractmethod
    def thumbnail(self, id: str) -> bytes:
        """Return a small JPEG of the image, or raise ImageError if its file is gone or has changed."""

    def find_with(self, ids: Sequence[str], names: Sequence[str]) -> Slots:
        """Return the slots of images that must have the named descriptors."""
        slots = self.find(ids)
        for name in self.missing.keys() & names if self.missing else ():
            held = self.select(None, [name]).holds(slots)
            if not held.all():
                raise InputError(f'"{ids[int(held.argmin())]}" has no "{name}" vector yet.')
        return slots

    def held_by(self, slot: int) -> list[str]:
        """Return the descriptors that the image has."""
        slots = np.array([slot])
        return [
            name
            for name in self.row_format.columns
            if name not in self.missing or self.select(None, [name]).holds(slots)[0]
        ]


def batches(slots: Slots, size: int) -> Iterator[Slots]:
    return (slots[start : start + size] for start in range(0, len(slots), size))
