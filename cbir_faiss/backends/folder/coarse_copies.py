"""When a process makes 8-bit copies of an index's histograms, and how much memory they may take."""

import threading

import numpy as np

from cbir_faiss.cache import Cache
from cbir_faiss.vectors.arrays import Rows
from cbir_faiss.vectors.coarse import Bounds, CoarseCopy, Shares

MOST_BYTES = 640 * 2**20  # of all copies, in each process
FEWEST_READS = 20_000  # rows; a process that reads fewer is spared the import of OpenCV
FILLED_AT_ONCE = 12_000  # rows, so that no quick search waits long
MOST_MERGING = 5  # bins to a byte; beyond that, the bounds would rule out too little
MAKING_COST = 12  # in reads of every row. A copy waits that long to displace others, or they would thrash.
ROOM = 1.1  # for rows that are added later


class CoarseCopies:
    """The copies of one rows file. Each is made once searches with its shares have read as many rows as there are."""

    def __init__(self) -> None:
        self._copies: dict[Shares, CoarseCopy] = {}
        self._reads: Cache[Shares, int] = Cache(1000)
        self._making = threading.Lock()

    def get(self, shares: Shares, rows: Rows, reads: int) -> CoarseCopy | None:
        """Return a copy of all the `rows`, or None if the caller should read its `reads` rows instead."""
        copy = self._copies.get(shares)
        if copy and copy.filled >= len(rows):
            return copy
        earlier = self._reads.get(shares, 0)
        self._reads[shares] = earlier + reads
        if not (copy or self._is_due(shares, len(rows), earlier)) or not self._making.acquire(blocking=False):
            return None  # while one thread makes it, the others go on without
        try:
            copy = self._copies.get(shares)
            if not copy or len(copy.codes) < len(rows):
                copy = self._make(shares, rows)
            copy.fill(rows[: copy.filled + max(reads, FILLED_AT_ONCE)])
        finally:
            self._making.release()
        return copy if copy.filled >= len(rows) else None

    def scan(self, shares: Shares, rows: Rows, query: Rows) -> Bounds | None:
        """Return bounds for every row. Shares that don't recur get them from a copy of each column, which all serve."""
        if copy := self.get(shares, rows, len(rows)):
            return copy.bounds(query, len(rows))
        if len(shares) == 1 or _bins(shares) * len(rows) * ROOM > MOST_BYTES:
            return None
        copies = [self.get(((column, 1.0),), rows, len(rows)) for column, _ in shares]
        parts = [copy.bounds(query, len(rows)) for copy in copies if copy]
        if len(parts) < len(shares):
            return None
        weights = np.array([share for _, share in shares], np.float32) * (1 - 1e-5)  # a margin for rounding
        lower, slacks, losses = zip(*parts, strict=True)
        return Bounds(weights @ lower, float(weights @ slacks), max(losses))

    def _is_due(self, shares: Shares, rows: int, reads: int) -> bool:
        if reads < max(rows, FEWEST_READS):
            return False
        unmerged, held = _bins(shares) * rows * ROOM, self._bytes()
        displaces = held and held + unmerged > MOST_BYTES
        return unmerged <= MOST_MERGING * MOST_BYTES and (not displaces or reads >= MAKING_COST * rows)

    def _bytes(self) -> int:
        return sum(copy.codes.nbytes for copy in list(self._copies.values()))

    def _make(self, shares: Shares, rows: Rows) -> CoarseCopy:
        copy = CoarseCopy(shares, rows, int(ROOM * len(rows)), MOST_BYTES)
        self._copies.pop(shares, None)
        if self._bytes() + copy.codes.nbytes > MOST_BYTES:
            self._copies = {}
            self._reads.clear()
        self._copies[shares] = copy
        return copy


def _bins(shares: Shares) -> int:
    return sum(column.size for column, _ in shares)
