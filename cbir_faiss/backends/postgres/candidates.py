"""Finding candidates in the database, by scanning the IVF lists that are nearest to the query.

Lists are scanned in rounds, until the latest round adds almost none of the best points. So a hard query,
uneven weights or a filter that passes only distant images cost more lists, not recall.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.filters import Select
from cbir_faiss.backends.interface import Selection
from cbir_faiss.backends.postgres.connection import Connection
from cbir_faiss.backends.postgres.state import SnapshotCache, list_numbers
from cbir_faiss.backends.postgres.statements import execute
from cbir_faiss.backends.postgres.values import as_array
from cbir_faiss.vectors.arrays import Rows, Slots

# benchmarks/postgres.py measures the recall and the work that these give.
FIRST_ROUND = 16  # points scanned for each candidate wanted
GROWTH = 2  # of the number of lists scanned, with each round
WATCHED = 0.5  # the share of the candidates, best first, that shows whether to go on
STRAYS = 0.03  # the share of those that the last round may have added
LOOK_UP_COST = 10  # of finding one image by its slot, in points scanned

FOUND = np.dtype([("distance", np.float64), ("slot", np.int64)])

# OFFSET 0 keeps the server from merging a subquery into the query around it. The inner one has it read each list
# through the index. The outer one has it test the filter on the nearest points only, until it has enough.
IN_LISTS = """
SELECT distance, slot FROM (
    SELECT distance, slot FROM unnest(%s::integer[]) AS wanted (list),
        LATERAL (SELECT point <#> %s AS distance, slot FROM ivf_points WHERE list = wanted.list OFFSET 0) AS scanned
    WHERE distance <= %s {fence}
) AS image WHERE {condition} ORDER BY distance, slot LIMIT %s"""
FENCE = "ORDER BY distance, slot OFFSET 0"
# An image has one point in each partition, so this partition's is the first from its lowest list number on.
AMONG_SLOTS = """
SELECT wanted.slot FROM unnest(%s::bigint[]) AS wanted (slot),
    LATERAL (SELECT point <#> %s AS distance FROM ivf_points WHERE slot = wanted.slot AND list >= %s
        ORDER BY list LIMIT 1) AS own
ORDER BY distance, slot LIMIT %s"""


class CandidateSearch:
    """A search for `size` of the selected images. On one publication, the same query always finds the same ones."""

    def __init__(
        self,
        connection: Connection,
        cache: SnapshotCache,
        selection: Selection,
        condition: Select | None,
        weights: Mapping[str, float],
        size: int,
    ) -> None:
        """`condition` tests one image for being selected, and is None if all are."""
        self._connection, self._selection, self._condition = connection, selection, condition
        self._weights, self._size, self._total = weights, size, cache.header.total
        self._partition, self._numbers = next(
            (partition, numbers)
            for partition, numbers in zip(cache.partitions, list_numbers(cache.partitions), strict=True)
            if weights.keys() <= {column.name for column in partition.columns}
        )

    def around(self, query: Rows) -> Slots:
        """Return the candidates for one query row, best first."""
        if not self._selection.count:
            return np.empty(0, np.int64)
        vector = str(self._partition.query(self._weights, query).tolist())
        lists = self._partition.nearest_lists(self._weights, query) + self._numbers.start
        # A filter's nearest images lie in more lists, though not in proportion to how few it passes.
        first_share = FIRST_ROUND * self._size / math.sqrt(self._selection.count * self._total)
        best = np.empty(0, FOUND)
        start, stop = 0, math.ceil(len(lists) * first_share)
        while start < len(lists):
            farthest = best["distance"][-1] if len(best) == self._size else math.inf
            too_few_pass = start > 0 and farthest == math.inf
            if self._condition and self._is_cheaper_by_slot(min(stop / len(lists), 1), too_few_pass):
                return self._among_slots(vector)
            found = self._in_lists(vector, lists[start:stop], farthest)
            best = np.sort(np.concatenate([best, found]))[: self._size]
            watched = best["slot"][: math.ceil(WATCHED * self._size)]
            if len(best) == self._size and np.isin(watched, found["slot"]).mean() <= STRAYS:
                break
            start, stop = stop, GROWTH * stop
        return best["slot"].copy()

    def _is_cheaper_by_slot(self, share: float, too_few_pass: bool) -> bool:
        """Return whether looking up every selected image costs less than scanning this share of the lists."""
        count, scanned = self._selection.count, share * self._total
        # The filter is tested on the nearest points until enough pass, or on all of them if too few do.
        tested = scanned if too_few_pass else self._size * self._total / count
        return LOOK_UP_COST * count <= scanned + LOOK_UP_COST * tested

    def _in_lists(self, vector: str, lists: NDArray[np.intp], farthest: float) -> NDArray[np.void]:
        """Return the nearest selected points in some lists, up to the distance `farthest`."""
        condition = self._condition or Select("true", [])
        select = IN_LISTS.format(fence=FENCE if self._condition else "", condition=condition.sql)
        values = [as_array(lists), vector, float(farthest), *condition.values, self._size]
        return np.array(execute(self._connection, select, values).fetchall(), FOUND)

    def _among_slots(self, vector: str) -> Slots:
        values = [as_array(self._selection.slots), vector, self._numbers.start, self._size]
        return np.array(execute(self._connection, AMONG_SLOTS, values).fetchall(), np.int64).reshape(-1)
