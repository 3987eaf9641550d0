"""What both back ends answer with the same SQL."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cbir_faiss.backends import filters
from cbir_faiss.backends.interface import Groups, KeyKind, Snapshot
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.models import Where
from cbir_faiss.text import composed, spellings
from cbir_faiss.vectors.arrays import Slots

MOST_KEYS = 1000


class SqlSnapshot(Snapshot):
    """A snapshot with an `images` table and the attribute tables."""

    @abstractmethod
    def run(self, statement: str, values: Sequence[object] = ()) -> Iterable[tuple[Any, ...]]:
        """Return the rows of a SELECT that has ? for each value, and `IN ?` for each list."""

    def as_slots(self, stored: Sequence[int]) -> Slots:
        """Return the slots that values of a table's `slot` column stand for. Their order is the same."""
        return np.array(stored, np.int64)

    def ids(self, offset: int, limit: int, where: Where | None = None) -> list[str]:
        test = filters.as_sql(filters.compile_tests(self, where or {}, ())[0])
        select = f"SELECT id FROM images WHERE {test.sql} ORDER BY id LIMIT ? OFFSET ?"
        return [id for (id,) in self.run(select, [*test.values, limit, offset])]

    def slots_by_id(self) -> Slots:
        return self.as_slots([slot for (slot,) in self.run("SELECT slot FROM images ORDER BY id")])

    def find_known(self, ids: Sequence[str]) -> Slots:
        wanted = [each for id in ids for each in spellings(id)]
        found = [
            slot
            for start in range(0, len(wanted), filters.LONGEST_LIST)
            for (slot,) in self.run("SELECT slot FROM images WHERE id IN ?", [wanted[start:][: filters.LONGEST_LIST]])
        ]
        return self.as_slots(found)

    def groups(self, key: str) -> Groups:
        entry = Groups, key
        if entry not in self.memo:
            stored = filters.Key(self, key).stored
            if not stored and self.total:
                raise InputError(f"can't group by {quoted(key)}: no image has that metadata key.")
            values: dict[int, str] = {}
            # The values of a list, or a folder and those above it, together name one group.
            for value, slot in self.run(
                "SELECT value, slot FROM words WHERE key IN ? ORDER BY value", [stored or [key]]
            ):
                if value or key == "folder":  # an empty value groups nothing
                    values[slot] = f"{values[slot]}\0{value}" if slot in values else value
            numbers: dict[str, int] = {}
            slots = sorted(values)
            codes = np.array([numbers.setdefault(composed(values[slot]), len(numbers)) for slot in slots], np.int64)
            self.memo[entry] = Groups(self.as_slots(slots), codes, np.bincount(codes))
        groups: Groups = self.memo[entry]
        return groups

    def metadata_keys(self) -> dict[str, KeyKind]:
        keys: dict[str, KeyKind] = {}
        # One look-up for each key, as DISTINCT would read every row.
        following = "SELECT min(key) FROM words WHERE key > ?"
        [(name,)] = self.run(following, [""])
        while name is not None and len(keys) < MOST_KEYS:
            key = filters.Key(self, name)
            if not key.values("unclear", " LIMIT 1"):
                keys[composed(name)] = "number" if key.values("numbers", " LIMIT 1") else "text"
            else:
                undated = key.values("unclear", " AND value NOT LIKE ? LIMIT 1", filters.DATE_PATTERN)
                keys[composed(name)] = "text" if undated or key.values("numbers", " LIMIT 1") else "date"
            [(name,)] = self.run(following, [name])
        return keys

    def metadata_values(self, key: str, prefix: str, limit: int) -> list[str]:
        counts: Counter[str] = Counter()
        start = composed(prefix).casefold()
        for value, count in self.run(
            "SELECT value, count(*) FROM words WHERE key IN ? GROUP BY value", [spellings(key)]
        ):
            if value and composed(value).casefold().startswith(start):
                counts[composed(value)] += count
        return sorted(counts, key=lambda value: (-counts[value], value))[:limit]
