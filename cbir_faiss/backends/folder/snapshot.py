"""A snapshot of a folder: a read transaction on the catalog, with the mapped files of the same commit."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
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
from cbir_faiss.errors import DamagedIndexError, ImageError, UnknownIdError
from cbir_faiss.models import Where
from cbir_faiss.vectors.arrays import Rows, Slots

_thumbnails: Cache[bytes, bytes] = Cache(2000)
"""By the digest of the file, so that none is ever stale."""


class FolderSnapshot(SqlSnapshot, Source):
    def __init__(self, cache: SnapshotCache, connection: sqlite3.Connection) -> None:
        self.cache, self.connection = cache, connection
        super().__init__(cache.commit, cache.header, cache.row_format, cache.memo)

    def run(self, statement: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        lists = (value for value in values if isinstance(value, list))
        statement = re.sub(r"IN \?", lambda _: f"IN ({','.join('?' * len(next(lists)))})", statement)
        flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return self.connection.execute(statement, flat)

    def find(self, ids: Sequence[str]) -> Slots:
        slots = []
        for id in ids:
            slot = look_up(self.connection, "slot", id)[0]
            if self._records([slot])[0].id != id:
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
                for select in selects:
                    found[catalog.slots_of(self.run, *select)] = True
            except (IndexError, ValueError, TypeError):
                raise catalog.damaged(self.cache.folder, "its metadata is altered") from None
            mask &= ~found if negated else found
        return FolderSelection(mask, self.cache.ann, notes)

    def read(self, slots: Slots, start: int = 0, stop: int | None = None) -> Rows:
        return self.cache.read(slots, start, stop)

    def records(self, slots: Slots) -> list[Record]:
        return self._records(slots.tolist())

    def _records(self, slots: list[int]) -> list[Record]:
        cache = self.cache.records
        try:
            return list(map(cache.__getitem__, slots))
        except KeyError:
            found = {slot: record for slot in slots if (record := cache.get(slot))}
        rows, wanted = self.cache.rows, [slot for slot in slots if slot not in found]
        select = f"SELECT {catalog.RECORD}, slot, checksum FROM json_each(?) CROSS JOIN images ON slot = value"
        for id, width, height, given, slot, stored in self.connection.execute(select, [str(wanted)]):
            record = Record(id, width, height, given)
            # Every hit passes here once, so damage gives an error, never a wrong hit.
            if not 0 <= slot < len(rows) or checksum(record, rows[slot]) != stored:
                raise altered(self.cache.folder, id)
            found[slot] = cache[slot] = record
        if not found.keys() >= set(wanted):
            raise catalog.damaged(self.cache.folder, "its catalog lacks an image")
        return [found[slot] for slot in slots]

    def checksums(self) -> Iterator[tuple[int, int]]:
        return self.connection.execute("SELECT slot, checksum FROM images ORDER BY slot")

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
        from cbir_faiss.images.decode import read_file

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


def look_up(connection: sqlite3.Connection, columns: str, id: str) -> Any:
    try:
        record = connection.execute(f"SELECT {columns} FROM images WHERE id = ?", [id]).fetchone()
    except (UnicodeEncodeError, sqlite3.ProgrammingError):  # not text, so no image has it
        record = None
    if record is None:
        raise UnknownIdError.of(id)
    return record


def read_origin(connection: sqlite3.Connection, folder: Path, id: str) -> File | Copy:
    file = File(*look_up(connection, catalog.FILE, id))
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
    return DamagedIndexError(
        f'the index at {folder} is damaged: the entry of "{id}" is altered. '
        "Run verify to list such entries, then remove them and build or add them again."
    )
