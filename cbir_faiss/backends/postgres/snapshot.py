"""What ranking needs, answered in SQL."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray

from cbir_faiss.ann.flat import FlatIndex
from cbir_faiss.backends import filters
from cbir_faiss.backends.interface import Record, Selection, Slots, Snapshot, batches
from cbir_faiss.backends.postgres.connection import Connection
from cbir_faiss.backends.postgres.schema import Published
from cbir_faiss.cache import Cache
from cbir_faiss.errors import ImageError, UnknownIdError
from cbir_faiss.models import Where
from cbir_faiss.ranking.plan import Plan
from cbir_faiss.ranking.weighting import Doubles, Floats, Weighting, is_whole
from cbir_faiss.vectors.rows import Column, Rows


class Version:
    """One publication, and what has been fetched from it that the next query may need too."""

    def __init__(self, published: Published) -> None:
        self.published = published
        self.plans: dict[str | None, Plan] = {}
        self.selections: Cache[str, dict[Any, Any]] = Cache(16)


class PostgresSnapshot(Snapshot):
    def __init__(self, version: Version, connection: Connection) -> None:
        self._version, self._connection = version, connection
        header, self.version, self.plans = version.published.header, version.published.version, version.plans
        self.row_format, self.projection = version.published.row_format, version.published.projection
        self.saved_presets, self.missing, self.total = header.presets, header.missing, header.total

    def run(self, statement: str, values: Sequence[Any] = ()) -> psycopg.Cursor[tuple[Any, ...]]:
        return self._connection.execute(statement.replace("?", "%s"), values, binary=True, prepare=False)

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
        key, cache = repr((where or None, gaps)), self._version.selections
        memo = cache[key] = cache.get(key, {})
        return PostgresSelection(self, where or {}, gaps, memo)

    def read(self, slots: Slots, start: int = 0, stop: int | None = None) -> Rows:
        width = (self.row_format.width if stop is None else stop) - start
        records = self._by_slot("substring(words FROM ? FOR ?)", [2 * start + 1, 2 * width], slots)
        return np.frombuffer(bytearray().join(words for (words,) in records), np.uint16).reshape(len(slots), width)

    def records(self, slots: Slots) -> list[Record]:
        return [Record._make(record) for record in self._by_slot("id, width, height, metadata", [], slots)]

    def ids(self, offset: int, limit: int) -> list[str]:
        return [id for (id,) in self.run("SELECT id FROM images ORDER BY id LIMIT ? OFFSET ?", [limit, offset])]

    def thumbnail(self, id: str) -> bytes:
        record = self.run("SELECT jpeg FROM thumbnails WHERE slot = ?", self.find([id]).tolist()).fetchone()
        if record is None:
            raise ImageError("no picture of this image was published.")
        return bytes(record[0])


class PostgresSelection(Selection):
    """The filter stays in the database: its slots are fetched only for a scan. `memo` outlives the query."""

    def __init__(self, snapshot: PostgresSnapshot, where: Where, gaps: list[str], memo: dict[Any, Any]) -> None:
        self._snapshot, self._memo = snapshot, memo
        tests = [("IN", filters.matching(key, condition)) for key, condition in where.items()]
        tests += [("NOT IN", filters.lacking(name)) for name in gaps]
        self._test = " AND ".join(f"slot {operator} ({select.sql})" for operator, select in tests) or "true"
        self._values = [value for _, select in tests for value in select.values]
        if "count" not in memo:
            memo["notes"] = filters.check(where, snapshot.run)
            memo["count"] = self._select("count(*) FROM images")[0] if tests else snapshot.total
        self.count, self.notes = int(memo["count"]), memo["notes"]

    def _select(self, what: str, rest: str = "", values: Sequence[Any] = ()) -> Slots:
        found = self._snapshot.run(f"SELECT {what} WHERE {self._test} {rest}", [*self._values, *values])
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

    def shortlist(self, weighting: Weighting, queries: Rows, size: int) -> list[Slots]:
        assert self._snapshot.projection
        return [
            self._select("slot FROM points", "ORDER BY point <#> ?::vector LIMIT ?", [str(query), size])
            for query in self._snapshot.projection.against_norms(weighting, queries).tolist()
        ]

    def lower_bounds(self, column: Column, query: Rows, components: Doubles | None) -> Floats | None:
        if not is_whole(column):
            return None
        if column not in self._memo:
            # A few bytes an image, so each process keeps them, and moments stay exact.
            alone = column._replace(start=0, stop=column.stop - column.start)
            parts = [self._snapshot.read(some, column.start, column.stop) for some in batches(self.slots, 16384)]
            index = FlatIndex.train(alone, parts[0])
            for words in parts:
                index.add(words)
            self._memo[column] = index
        bounds: Floats = self._memo[column].lower_bounds(column.of(query), components, self.count)
        return bounds
