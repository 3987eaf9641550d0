"""What both back ends answer with the same SQL."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from cbir_faiss.backends.interface import Snapshot


class SqlSnapshot(Snapshot):
    """A snapshot with an `images` table and the tables of `filters`."""

    @abstractmethod
    def run(self, statement: str, values: Sequence[object] = ()) -> Iterable[tuple[Any, ...]]:
        """Return the rows of a SELECT that has ? for each value, and `IN ?` for each list."""

    def ids(self, offset: int, limit: int) -> list[str]:
        return [id for (id,) in self.run("SELECT id FROM images ORDER BY id LIMIT ? OFFSET ?", [limit, offset])]
