"""The images of a published copy that a query may return."""

from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np

from cbir_faiss.ann.groups import index_class
from cbir_faiss.backends import filters
from cbir_faiss.backends.interface import Selection
from cbir_faiss.backends.postgres.connection import Connection
from cbir_faiss.backends.postgres.state import SnapshotCache
from cbir_faiss.backends.postgres.statements import execute, passing_slots, per_image_condition
from cbir_faiss.backends.postgres.values import as_array
from cbir_faiss.backends.sql import SqlSnapshot
from cbir_faiss.models import Where
from cbir_faiss.vectors.arrays import Doubles, Floats, Mask, Rows, Slots, batches, is_among
from cbir_faiss.vectors.metrics.column import Column

COUNTED = 10_000  # a filter that passes more images than about this has its count estimated
SAMPLED = 16  # passing images that an estimate rests on, which puts it within about 25%
TEST_COST = 20  # of testing one image against a filter, in slots of the list of all that pass
MOST_LISTED = 1_000_000  # slots that are fetched only to save such tests
SURPLUS = 1.2  # times as many candidates as should leave enough once the filter is applied
GROWTH = 3  # of that number, while too few are left


class PostgresSelection(Selection):
    """The filter runs in the database. A wide one's slots are fetched only for a scan, or once that saves time."""

    def __init__(
        self, snapshot: SqlSnapshot, cache: SnapshotCache, connection: Connection, where: Where, gaps: list[str]
    ) -> None:
        self._snapshot, self._cache, self._connection = snapshot, cache, connection
        key = repr((where, gaps))
        # Shared with later queries that have the same filter.
        self._memo = memo = cache.selections[key] = cache.selections.get(key, {})
        if "count" not in memo:
            tests, memo["notes"] = filters.compile_tests(snapshot, where, gaps)
            memo["passing"], memo["per image"] = passing_slots(tests), per_image_condition(tests)
            memo["count"] = (self._estimated_count() or len(self.slots)) if tests else snapshot.total
        self.count, self.notes = memo["count"], memo["notes"]
        self._condition: filters.Select | None = memo["per image"] if where or gaps else None
        self.has_cosines = bool(cache.groups)

    def _estimated_count(self) -> int | None:
        """Return about how many images pass, or None if they are few enough to count.

        The lowest slots are a random sample, and the same one every time.
        """
        total, condition = self._snapshot.total, self._memo["per image"]
        if total <= COUNTED:
            return None
        select = f"""
            SELECT row_number FROM (SELECT slot, row_number() OVER (ORDER BY slot) FROM images ORDER BY slot LIMIT %s)
            AS image WHERE {condition.sql} ORDER BY slot LIMIT 1 OFFSET {SAMPLED - 1}"""
        tested = execute(self._connection, select, [SAMPLED * total // COUNTED, *condition.values]).fetchone()
        return total * (SAMPLED - 1) // tested[0] if tested else None

    @cached_property
    def slots(self) -> Slots:
        if "slots" not in self._memo:
            passing = self._memo["passing"]
            # One string crosses into Python far faster than a tuple for each slot.
            select = f"SELECT string_agg(int8send(slot), '') FROM ({passing.sql}) AS passing"
            [(packed,)] = execute(self._connection, select, passing.values)
            self._memo["slots"] = np.unique(np.frombuffer(packed or b"", ">i8").astype(np.int64))
        slots: Slots = self._memo["slots"]
        return slots

    @cached_property
    def unindexed(self) -> Slots:
        return np.empty(0, np.int64) if self._cache.groups or self._cache.projection else self.slots

    def holds(self, slots: Slots) -> Mask:
        tested = self._memo["tested"] = self._memo.get("tested", 0) + len(slots)
        if "slots" in self._memo or self.count < min(TEST_COST * tested, MOST_LISTED):
            return is_among(slots, self.slots)
        condition = self._memo["per image"]
        select = f"SELECT slot FROM unnest(%s::bigint[]) AS image (slot) WHERE {condition.sql}"
        passed = execute(self._connection, select, [as_array(slots), *condition.values])
        return np.isin(slots, [slot for (slot,) in passed])

    def candidates(self, weights: Mapping[str, float], queries: Rows, size: int) -> list[Slots]:
        if projection := self._cache.projection:
            return [self._scan_format_1(vector, size) for vector in projection.against_norms(weights, queries)]
        return [self._nearest_passing(weights, query, size) for query in queries]

    def _nearest_passing(self, weights: Mapping[str, float], query: Rows, size: int) -> Slots:
        """Return the first `size` of the nearest images that pass the filter, which is tested on those alone."""
        from cbir_faiss.backends.postgres.lists import fetch

        names = ({column.name for column in columns} for columns, _ in self._cache.groups)
        part, total = next(part for part, own in enumerate(names) if own >= weights.keys()), self._snapshot.total
        search = partial(
            self._cache.partition(part).candidates,
            weights,
            query,
            total=total,
            fetch=partial(fetch, self._connection, part),
        )
        if not self._condition:
            return search(size)
        wanted = int(SURPLUS * size * total / max(self.count, 1))
        while True:
            found = search(min(wanted, total))
            passed = found[self.holds(found)]
            if len(passed) >= size or wanted >= total:
                return passed[:size]
            wanted *= GROWTH

    def _scan_format_1(self, vector: Floats, size: int) -> Slots:
        """Return the candidates from a copy of format 1, which has no lists."""
        passing = self._memo["passing"]
        where = f"WHERE slot IN ({passing.sql})" if self._condition else ""
        select = f"SELECT slot FROM points {where} ORDER BY point <#> %s, slot LIMIT %s"
        found = execute(self._connection, select, [*passing.values, str(vector.tolist()), size])
        return np.array(found.fetchall(), np.int64).reshape(-1)

    def lower_bounds(self, column: Column, query: Rows, components: Doubles | None) -> Floats | None:
        if column.index_kind != "flat":
            return None
        if column not in self._memo:
            # Such a column is a few bytes an image, so each process keeps an exact index of it in memory.
            alone = type(column)(column.name, 0, column.size)
            values = np.concatenate(
                [self._snapshot.read(some, column.start, column.stop) for some in batches(self.slots, 16384)]
            )
            index = index_class(alone).train([alone], values, np.arange(len(values)))
            index.add(values)
            self._memo[column] = index
        bounds: Floats = self._memo[column].lower_bounds(column.of(query), components, len(self.slots))
        return bounds
