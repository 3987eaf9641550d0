"""What ranking needs, answered in SQL."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray

from cbir_faiss.ann.groups import index_class
from cbir_faiss.backends import filters
from cbir_faiss.backends.interface import Record, Selection
from cbir_faiss.backends.postgres.connection import Connection
from cbir_faiss.backends.postgres.schema import SnapshotCache
from cbir_faiss.backends.sql import SqlSnapshot
from cbir_faiss.errors import ImageError, UnknownIdError
from cbir_faiss.models import Where
from cbir_faiss.vectors.arrays import Doubles, Floats, Rows, Slots, batches
from cbir_faiss.vectors.metrics.column import Column


class PostgresSnapshot(SqlSnapshot):
    def __init__(self, cache: SnapshotCache, connection: Connection) -> None:
        super().__init__(cache.commit, cache.header, cache.row_format, cache.memo)
        self._cache, self._connection = cache, connection
        self.projection = cache.projection

    def run(self, statement: str, values: Sequence[object] = ()) -> psycopg.Cursor[tuple[Any, ...]]:
        statement = statement.replace("%", "%%").replace("IN ?", "= ANY(?)").replace("?", "%s")
        return self._connection.execute(statement, values, binary=True, prepare=False)

    def _by_slot(self, columns: str, values: list[Any], slots: Slots) -> list[tuple[Any, ...]]:
        select = f"SELECT slot, {columns} FROM images WHERE slot = ANY(?::bigint[])"
        wanted = slots.tolist()
        array = str(wanted).replace("[", "{").replace("]", "}")  # far faster than adapting each number
        records = {record[0]: record[1:] for record in self.run(select, [*values, array]).fetchall()}
        return [records[slot] for slot in wanted]

    def find(self, ids: Sequence[str]) -> Slots:
        storable = [
            id for id in ids if isinstance(id, str) and "\0" not in id and id == id.encode(errors="replace").decode()
        ]
        slots = dict(self.run("SELECT id, slot FROM images WHERE id = ANY(?)", [storable]).fetchall())
        if unknown := [id for id in ids if id not in slots]:
            raise UnknownIdError.of(unknown[0])
        return np.array([slots[id] for id in ids], np.int64)

    def select(self, where: Where | None = None, names: Sequence[str] = ()) -> Selection:
        gaps = sorted(self.missing.keys() & names)
        key, cache = repr((where or None, gaps)), self._cache.selections
        memo = cache[key] = cache.get(key, {})
        return PostgresSelection(self, where or {}, gaps, memo)

    def read(self, slots: Slots, start: int = 0, stop: int | None = None) -> Rows:
        width = (self.row_format.width if stop is None else stop) - start
        records = self._by_slot("substring(words FROM ? FOR ?)", [2 * start + 1, 2 * width], slots)
        return np.frombuffer(bytearray().join(words for (words,) in records), np.uint16).reshape(len(slots), width)

    def records(self, slots: Slots) -> list[Record]:
        return [Record._make(record) for record in self._by_slot("id, width, height, metadata", [], slots)]

    def thumbnail(self, id: str) -> bytes:
        record = self.run("SELECT jpeg FROM thumbnails WHERE slot = ?", self.find([id]).tolist()).fetchone()
        if record is None:
            raise ImageError("no picture of this image was published.")
        return bytes(record[0])


class PostgresSelection(Selection):
    """The filter stays in the database: its slots are fetched only for a scan. `memo` outlives the query."""

    def __init__(self, snapshot: PostgresSnapshot, where: Where, gaps: list[str], memo: dict[Any, Any]) -> None:
        self._snapshot, self._memo = snapshot, memo
        if "count" not in memo:
            tests, memo["notes"] = filters.compile_tests(snapshot, where, gaps)
            memo["test"] = filters.as_sql(tests)
            memo["count"] = self._select("count(*) FROM images")[0] if tests else snapshot.total
        self.count, self.notes = int(memo["count"]), memo["notes"]

    def _select(self, what: str, rest: str = "", values: Sequence[Any] = ()) -> Slots:
        test = self._memo["test"]
        found = self._snapshot.run(f"SELECT {what} WHERE {test.sql} {rest}", [*test.values, *values])
        return np.array(found.fetchall(), np.int64).reshape(-1)

    @cached_property
    def slots(self) -> Slots:
        if "slots" not in self._memo:
            self._memo["slots"] = self._select("slot FROM images", "ORDER BY slot")
        slots: Slots = self._memo["slots"]
        return slots

    @cached_property
    def unindexed(self) -> Slots:
        return np.empty(0, np.int64)

    def holds(self, slots: Slots) -> NDArray[np.bool_]:
        return np.isin(slots, self._select("slot FROM images", "AND slot = ANY(?)", [slots.tolist()]))

    def candidates(self, weights: Mapping[str, float], queries: Rows, size: int) -> list[Slots]:
        assert self._snapshot.projection
        return [
            self._select("slot FROM points", "ORDER BY point <#> ?::vector LIMIT ?", [str(query), size])
            for query in self._snapshot.projection.against_norms(weights, queries).tolist()
        ]

    def lower_bounds(self, column: Column, query: Rows, components: Doubles | None) -> Floats | None:
        if column.index_kind != "flat":
            return None
        if column not in self._memo:
            # A few bytes an image, so each process keeps them, and moments stay exact.
            alone = type(column)(column.name, 0, column.size)
            values = np.concatenate(
                [self._snapshot.read(some, column.start, column.stop) for some in batches(self.slots, 16384)]
            )
            index = index_class(alone).train([alone], values, np.arange(len(values)))
            index.add(values)
            self._memo[column] = index
        bounds: Floats = self._memo[column].lower_bounds(column.of(query), components, self.count)
        return bounds
