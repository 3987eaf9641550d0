"""`match`: the stored images that show the same picture as a query, however either was edited."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_faiss.backends.interface import Selection, Snapshot, Source
from cbir_faiss.descriptors.keypoints import LocalFeatures
from cbir_faiss.errors import InputError
from cbir_faiss.models import Count, Filter, IdText, Metadata
from cbir_faiss.vectors.arrays import Rows, Slots, batches
from cbir_faiss.vectors.metrics.column import Column

if TYPE_CHECKING:
    from cbir_faiss.images.sources import ImageSource
    from cbir_faiss.matching.verification import Shared

Region: TypeAlias = list[tuple[float, float]]

PATIENCE, PATIENCE_AFTER_MATCH = 12, 4  # candidates that may fail in a row before the rest are given up
SCAN_ROWS = 128


class MatchQuery(Filter):
    """What to match, besides an example image."""

    id: IdText | None = Field(None, description="Match this stored image, and leave it out.")
    k: Count = Field(20, description="The most matches to return.")


@dataclass(frozen=True)
class Match:
    """A stored image that shares a picture with the query."""

    id: str
    score: float
    """From 0 to 1. It rises with the number of keypoints that agree, and with the share of pixels that do."""
    region: Region
    """The four (x, y) corners of what the two share, in the stored image's upright pixels."""
    query_region: Region
    """The same corners, in the same order, in the query's upright pixels."""
    size: tuple[int, int]
    """The stored image's width and height."""
    metadata: Metadata

    def as_dict(self) -> dict[str, Any]:
        """Return the match as plain data, for JSON."""
        return asdict(self)


class Matches(list[Match]):
    """A list of matches, best first."""

    def __init__(self, matches: Iterable[Match], query_size: tuple[int, int], notes: list[str]) -> None:
        super().__init__(matches)
        self.query_size = query_size
        """The query's width and height."""
        self.notes = notes
        """Anything that the caller may not expect, such as images that have no keypoints yet."""

    def as_dict(self) -> dict[str, Any]:
        """Return the result as plain data, for JSON."""
        return {"hits": [match.as_dict() for match in self], "query_size": self.query_size, "notes": self.notes}


def find_matches(snapshot: Snapshot, query: MatchQuery, image: "ImageSource | None" = None) -> Matches:
    """Return the verified matches of `image`, or of the stored image `query.id`.

    Raises InputError if the index can't serve keypoints, and ImageError if the image can't be read.
    """
    if (image is None) == (query.id is None):
        raise InputError("match exactly one of an image or an id.")
    column = _keypoint_column(snapshot)
    selection = snapshot.select(query.where, [column.name])
    own = None
    if image is None:
        slots = snapshot.find_with([str(query.id)], [column.name])
        [row], [record], own = snapshot.read(slots), snapshot.records(slots), int(slots[0])
        size = record.width, record.height
    else:
        from cbir_faiss.vectors.extraction import Extractor

        described = Extractor(snapshot.row_format, [column.name]).one(image)
        row, size = snapshot.row_format.pack(described.features, (column.name,)), (described.width, described.height)
    found = dict(_verified(snapshot, selection, column, row, own, query.k))
    matches = [
        Match(
            id=record.id,
            score=round(shared.score, 4),
            region=_in_pixels(shared.second_region, (record.width, record.height)),
            query_region=_in_pixels(shared.first_region, size),
            size=(record.width, record.height),
            metadata=record.metadata(),
        )
        for record, shared in zip(snapshot.records(np.array(list(found), np.int64)), found.values(), strict=True)
    ]
    matches.sort(key=lambda match: (-match.score, match.id))
    return Matches(matches[: query.k], size, list(selection.notes))


def _keypoint_column(snapshot: Snapshot) -> Column:
    if not isinstance(snapshot, Source):
        raise InputError("a published index can't serve match. Use the index's folder, built with --also keypoints.")
    columns = [column for column in snapshot.row_format.columns.values() if column.index_kind == "keypoints"]
    if not columns:
        raise InputError("this index has no keypoints, which match needs. Build it again with --also keypoints.")
    return max(columns, key=lambda column: column.size)


def _verified(
    snapshot: Snapshot, selection: Selection, column: Column, row: Rows, own: int | None, k: int
) -> "Iterator[tuple[int, Shared]]":
    """Yield the slots that match, with what they share. Each list of candidates is followed while it gives matches."""
    from cbir_faiss.matching.verification import verify  # it imports OpenCV

    query = LocalFeatures.from_values(column.of(row))
    # Votes order the matches only roughly, so more than k are verified.
    for slots in _candidates(snapshot, selection, column, row, k + PATIENCE):
        patience = PATIENCE
        for slot in slots[slots != own].tolist():
            [stored] = _read(snapshot, column, np.array([slot]))
            if shared := verify(query, stored):
                patience = PATIENCE_AFTER_MATCH
                yield slot, shared
            elif (patience := patience - 1) == 0:
                break


def _candidates(snapshot: Snapshot, selection: Selection, column: Column, row: Rows, size: int) -> Iterator[Slots]:
    """Yield lists of candidates, each best first: from the FAISS index, and from the images that it lacks."""
    from cbir_faiss.ann.keypoints import scan

    if len(selection.unindexed) < selection.count:
        yield from selection.candidates({column.name: 1}, row[None], size)
    for slots in batches(selection.unindexed, SCAN_ROWS):
        yield slots[scan(LocalFeatures.from_values(column.of(row)), _read(snapshot, column, slots), size)]


def _read(snapshot: Snapshot, column: Column, slots: Slots) -> list[LocalFeatures]:
    return [LocalFeatures.from_values(values) for values in snapshot.read(slots, column.start, column.stop)]


def _in_pixels(region: NDArray[np.float64], size: tuple[int, int]) -> Region:
    return [(x, y) for x, y in (region * size).round(1).tolist()]
