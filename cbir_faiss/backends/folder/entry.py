"""One image, as the store takes and gives it."""

from typing import NamedTuple

import xxhash

from cbir_faiss.backends.interface import Record
from cbir_faiss.vectors.arrays import Rows


class File(NamedTuple):
    """The photo that an entry came from."""

    prefix: str
    path: bytes
    """Below the prefix's folder."""
    size: int
    stamp: str
    """Changes whenever the file may have."""
    digest: bytes


class Copy(NamedTuple):
    """What the index keeps of an image that has no file."""

    thumbnail: bytes
    working: bytes
    """The working picture, without loss, for descriptors that are added later."""


class Entry(NamedTuple):
    record: Record
    row: Rows
    origin: File | Copy
    gaps: frozenset[str] = frozenset()
    """The descriptors that it lacks. Their words are zero."""


def digest(content: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(content)


def checksum(record: Record, row: Rows) -> int:
    """Return a number that ties a row to its id and metadata, and fits a signed 64-bit column."""
    seed = xxhash.xxh3_64_intdigest(f"{record.id}\0{record.width}\0{record.height}\0{record.given}".encode())
    return xxhash.xxh3_64_intdigest(row.data, seed) >> 1
