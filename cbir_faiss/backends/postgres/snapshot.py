"""A snapshot of a published copy: one read-only transaction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import psycopg

from cbir_faiss.backends.filters import compile_tests
from cbir_faiss.backends.interface import Record, Selection
from cbir_faiss.backends.postgres.connection import UNICODE_ENCODINGS, Connection, server_encoding
from cbir_faiss.backends.postgres.selection import PostgresSelection
from cbir_faiss.backends.postgres.state import SnapshotCache
from cbir_faiss.backends.postgres.statements import execute, joined_condition, translate
from cbir_faiss.backends.postgres.values import as_array, is_storable
from cbir_faiss.backends.sql import SqlSnapshot
from cbir_faiss.errors import ImageError, UnknownIdError
from cbir_faiss.models import Where
from cbir_faiss.text import spellings
from cbir_faiss.vectors.arrays import Rows, Slots


class PostgresSnapshot(SqlSnapshot):
    def __init__(self, cache: SnapshotCache, connection: Connection) -> None:
        super().__init__(cache.commit, cache.header, cache.row_format, cache.memo)
        self._cache, self._connection = cache, connection

    def run(self, statement: str, values: Sequence[object] = ()) -> psycopg.Cursor[tuple[Any, ...]]:
        return execute(self._connection, *translate(statement, values))

    def ids(self, offset: int, limit: int, where: Where | None = None) -> list[str]:
        # The shared statement has NOT IN, which takes PostgreSQL quadratic time once its list outgrows work_mem.
        condition = joined_condition(compile_tests(self, where or {}, ())[0])
        select = f"SELECT id FROM images AS image WHERE {condition.sql} ORDER BY id LIMIT %s OFFSET %s"
        return [id for (id,) in execute(self._connection, select, [*condition.values, limit, offset]).fetchall()]

    def find(self, ids: Sequence[str]) -> Slots:
        stored = self._slots_of_spellings(ids)
        slots = [next((stored[form] for form in self._spellings(id) if form in stored), None) for id in ids]
        if None in slots:
            raise UnknownIdError.of(ids[slots.index(None)])
        return np.array(slots, np.int64)

    def find_known(self, ids: Sequence[str]) -> Slots:
        return np.array(list(self._slots_of_spellings(ids).values()), np.int64)

    def _slots_of_spellings(self, ids: Sequence[str]) -> dict[str, int]:
        """Return the slot of each stored id that is a spelling of one of `ids`."""
        wanted = [form for id in ids for form in self._spellings(id)]
        return dict(execute(self._connection, "SELECT id, slot FROM images WHERE id = ANY(%s)", [wanted]).fetchall())

    def _spellings(self, id: str) -> list[str]:
        """Return the ways in which an id may be stored, the given one first."""
        if not (isinstance(id, str) and is_storable(id)):
            return []
        # A copy of format 1 may be in an encoding that has no separate accents.
        return spellings(id) if server_encoding(self._connection) in UNICODE_ENCODINGS else [id]

    def select(self, where: Where | None = None, names: Sequence[str] = ()) -> Selection:
        return PostgresSelection(self, self._cache, self._connection, where or {}, sorted(self.missing.keys() & names))

    def read(self, slots: Slots, start: int = 0, stop: int | None = None) -> Rows:
        width = (self.row_format.width if stop is None else stop) - start
        found = self._by_slot("substring(words FROM %s FOR %s)", [2 * start + 1, 2 * width], slots)
        return np.frombuffer(bytearray().join(values for (values,) in found), np.uint16).reshape(len(slots), width)

    def records(self, slots: Slots) -> list[Record]:
        return [Record._make(row) for row in self._by_slot("id, width, height, metadata", [], slots)]

    def _by_slot(self, columns: str, values: list[object], slots: Slots) -> list[tuple[Any, ...]]:
        """Return some columns of `images`, in the order of `slots`."""
        select = f"SELECT slot, {columns} FROM images WHERE slot = ANY(%s::bigint[])"
        found = {row[0]: row[1:] for row in execute(self._connection, select, [*values, as_array(slots)]).fetchall()}
        return [found[slot] for slot in slots.tolist()]

    def thumbnail(self, id: str) -> bytes:
        select = "SELECT jpeg FROM thumbnails WHERE slot = %s"
        row = execute(self._connection, select, self.find([id]).tolist()).fetchone()
        if row is None:
            raise ImageError("no picture of this image was published.")
        return bytes(row[0])
