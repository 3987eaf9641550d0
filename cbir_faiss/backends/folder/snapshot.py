"""A snapshot of a folder: a read transaction on the catalog, with the mapped files of the same commit."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.backends import filters
from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.cache import SnapshotCache
from cbir_faiss.backends.folder.entry import Copy, File, checksum, digest
from cbir_faiss.backends.folder.selection import FolderSelection
from cbir_faiss.backends.interface import Record, Selection, Source
from cbir_faiss.backends.sql import SqlSnapshot
from cbir_faiss.cache import Cache
from cbir_faiss.errors import DamagedIndexError, ImageError, UnknownIdError, quoted
from cbir_faiss.models import Where, as_id
from cbir_faiss.text import composed, spellings
from cbir_faiss.vectors.arrays import Rows, Slots

_thumbnails: Cache[bytes, bytes] = Cache(2000)
"""Keyed by the digest of the picture's file, so that none is ever stale."""


class FolderSnapshot(SqlSnapshot, Source):
    """Its slots are places in the rows file. The catalog has serial numbers instead: see `numbering`."""

    def __init__(self, cache: SnapshotCache, connection: sqlite3.Connection) -> None:
        self.cache, self.connection = cache, connection
        super().__init__(cache.commit, cache.header, cache.row_format, cache.memo)

    def run(self, statement: str, values: Sequence[object] = ()) -> Iterator[tuple[Any, ...]]:
        lists = (value for value in values if isinstance(value, list))
        statement = re.sub(r"IN \?", lambda _: f"IN ({','.join('?' * len(next(lists)))})", statement)
        flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return iter(self.connection.execute(statement, flat).fetchall())

    def as_slots(self, stored: Sequence[int]) -> Slots:
        return self.cache.numbering.slots(np.array(stored, np.int64))

    def find(self, ids: Sequence[str]) -> Slots:
        slots = []
        for id in ids:
            slot = self.cache.numbering.slot(look_up(self.connection, "slot", id)[0])
            stored_id = self._records([slot])[0].id
            if stored_id != id and composed(stored_id) != composed(as_id(id)):
                raise altered(self.cache.folder, id)
            slots.append(slot)
        return np.array(slots, np.int64)

    def select(self, where: Where | None = None, names: Sequence[str] = ()) -> Selection:
        gaps = sorted(self.missing.keys() & names) if self.missing else []
        if not where and not gaps:
            return self.cache.everything
        key, cache = repr((where, gaps)), self.cache.selections
        selection = cache.get(key)
        if selection is None:
            selection = cache[key] = self._select(where or {}, gaps)
        return selection

    def _select(self, where: Where, gaps: list[str]) -> FolderSelection:
        tests, notes = filters.compile_tests(self, where, gaps)
        mask = self.cache.live.copy()
        for negated, selects in tests:
            found = np.zeros(len(mask), bool)
            try:
                for sql, values in selects:
                    slots = self.cache.numbering.slots(catalog.as_array(self.run(catalog.slot_column(sql), values)))
                    found[slots[slots >= 0]] = True
            except (IndexError, ValueError, TypeError):
                raise catalog.damaged(self.cache.folder, "its metadata is altered") from None
            mask &= ~found if negated else found
        return self.cache.selection(mask, notes)

    def read(self, slots: Slots, start: int = 0, stop: int | None = None) -> Rows:
        return self.cache.file.read(slots, start, stop)

    def records(self, slots: Slots) -> list[Record]:
        return self._records(slots.tolist())

    def _records(self, slots: list[int]) -> list[Record]:
        """Every hit passes here. Its row is hashed unless it was lately, so that damage never gives a wrong hit."""
        checked = self.cache.file.checked
        try:
            return list(map(checked.__getitem__, slots))
        except KeyError:
            found = {slot: record for slot in slots if (record := checked.get(slot))}
        for slot, (record, stored) in self._fetch([slot for slot in slots if slot not in found]).items():
            if not 0 <= slot < len(self.cache.rows) or checksum(record, self.cache.rows[slot]) != stored:
                raise altered(self.cache.folder, record.id)
            found[slot] = checked[slot] = record
        return [found[slot] for slot in slots]

    def _fetch(self, slots: list[int]) -> dict[int, tuple[Record, int]]:
        """Return the slots' records and checksums."""
        known = self.cache.records
        found = {slot: each for slot in slots if (each := known.get(slot))}
        if wanted := [slot for slot in slots if slot not in found]:
            serials = self.cache.numbering.serials(np.array(wanted, np.int64)).tolist()
            select = f"SELECT {catalog.RECORD}, key, checksum FROM json_each(?) CROSS JOIN images ON slot = value"
            for id, width, height, given, place, stored in self.connection.execute(select, [str(serials)]):
                found[wanted[place]] = known[wanted[place]] = Record(id, width, height, given), stored
            if not found.keys() >= set(wanted):
                raise catalog.damaged(self.cache.folder, "its catalog lacks an image")
        return found

    def checksums(self) -> Iterator[tuple[int, int]]:
        stored = self.connection.execute("SELECT checksum FROM images ORDER BY slot")
        for slot in self.cache.everything.slots.tolist():
            if (found := stored.fetchone()) is None:
                raise catalog.damaged(self.cache.folder, "its catalog lacks an image")
            yield slot, found[0]

    def thumbnail(self, id: str) -> bytes:
        from cbir_faiss.images.thumbnails import make_thumbnail

        origin = read_origin(self.connection, self.cache.folder, id)
        if isinstance(origin, Copy):
            return origin.thumbnail
        jpeg = _thumbnails.get(origin.digest)
        if jpeg is None:
            jpeg = _thumbnails[origin.digest] = make_thumbnail(self._content(origin))
        return jpeg

    def content(self, id: str) -> bytes:
        origin = read_origin(self.connection, self.cache.folder, id)
        return origin.thumbnail if isinstance(origin, Copy) else self._content(origin)

    def path(self, id: str) -> Path | None:
        origin = read_origin(self.connection, self.cache.folder, id)
        if isinstance(origin, Copy):
            return None
        paths = self._paths(origin)
        return next(filter(os.path.exists, paths), paths[-1])

    def _paths(self, file: File) -> list[Path]:
        return [place / os.fsdecode(file.path) for place in self.cache.header.places(file.prefix, self.cache.folder)]

    def _content(self, file: File) -> bytes:
        from cbir_faiss.images.sources import read_file

        cause = "its file has changed since it was indexed"
        for path in self._paths(file):
            try:
                content = read_file(path)
            except ImageError as error:
                cause = f"its file can't be read ({error})"
                continue
            if digest(content) == file.digest:
                return content
        raise ImageError(f"no picture of this image: {cause}. Run build again.")


def look_up(connection: sqlite3.Connection, columns: str, id: str) -> tuple[Any, ...]:
    """Return columns of the image with this id, whichever way its accents are encoded, or raise UnknownIdError."""
    with suppress(UnicodeEncodeError):  # it isn't valid text, so no image has it
        for spelling in spellings(as_id(id)):
            if found := connection.execute(f"SELECT {columns} FROM images WHERE id = ?", [spelling]).fetchone():
                return tuple(found)
    raise UnknownIdError.of(id)


def read_origin(connection: sqlite3.Connection, folder: Path, id: str) -> File | Copy:
    """Return the file that an image came from, or else the copy of it that the index keeps."""
    id, *columns = look_up(connection, f"id, {catalog.FILE}", id)
    file = File(*columns)
    if file.prefix is not None:
        return file
    record = connection.execute("SELECT thumbnail, working, digest FROM copies WHERE id = ?", [id]).fetchone()
    if (
        record is None
        or not all(isinstance(blob, bytes) for blob in record)
        or digest(record[0] + record[1]) != record[2]
    ):
        raise altered(folder, id)
    return Copy(*record[:2])


def altered(folder: Path, id: str) -> DamagedIndexError:
    """Return the error for one image's entry that fails its checksum."""
    return DamagedIndexError(
        f"the index at {folder} is damaged: the entry of {quoted(id)} is altered. "
        "Run verify to list such entries, then remove them and build or add them again."
    )
