"""One image, as the writer takes and gives it."""

import json
from typing import NamedTuple, Self

import xxhash

from cbir_faiss.backends.interface import Record
from cbir_faiss.models import Metadata
from cbir_faiss.vectors.arrays import Rows

to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class File(NamedTuple):
    """The file in an indexed folder that an image came from."""

    prefix: str
    path: bytes
    """Below the prefix's folder."""
    size: int
    stamp: str
    """Changes whenever the file may have."""
    digest: bytes


class Copy(NamedTuple):
    """What the index keeps of an image that was added on its own, with no folder behind it."""

    thumbnail: bytes
    working: bytes
    """The picture at the descriptors' working size, as a PNG, for descriptors that are added later."""
    stamp: str | None = None
    """For an image from a manifest: changes whenever its location or its file does."""
    digest: bytes | None = None
    """Of the encoded image, if it came as one."""


class Facts(NamedTuple):
    """The metadata that an image's file gave, such as `taken`. A record holds it merged with the user's own."""

    values: Metadata
    overridden: tuple[str, ...] = ()
    """The keys that the user gave as well. The record has the user's values for these."""


class Entry(NamedTuple):
    """All that the index holds for one image."""

    record: Record
    row: Rows
    origin: File | Copy
    gaps: frozenset[str] = frozenset()
    """The descriptors that the image lacks. Their columns of the row are zero."""
    facts: Facts | None = None
    """None until the file has been read for them."""

    @property
    def own_metadata(self) -> Metadata:
        """The metadata that the user gave."""
        stored: Metadata = json.loads(self.record.given)
        values, overridden = self.facts or ((), ())
        return {key: value for key, value in stored.items() if key not in values or key in overridden}

    def with_metadata(self, own: Metadata, facts: Metadata | None = None) -> Self:
        """Return the entry with `own` as all the user's metadata. `facts`, if given, replace the file's."""
        if facts is None and self.facts:
            facts = self.facts.values
        record = self.record._replace(given=to_json((facts or {}) | own))
        overridden = tuple(key for key in facts or () if key in own)
        return self._replace(record=record, facts=None if facts is None else Facts(facts, overridden))


def digest(content: bytes | memoryview) -> bytes:
    """Return a hash that stands for these bytes."""
    return xxhash.xxh3_128_digest(content)


def checksum(record: Record, row: Rows) -> int:
    """Return a number that ties a row to its id and metadata, and fits a signed 64-bit column."""
    seed = xxhash.xxh3_64_intdigest(f"{record.id}\0{record.width}\0{record.height}\0{record.given}".encode())
    return xxhash.xxh3_64_intdigest(row.data, seed) >> 1
