"""The result of publishing. It is apart from the PostgreSQL code, which needs an optional dependency."""

from typing import NamedTuple


class Publication(NamedTuple):
    """How many images a published copy now has, and how many `publish` copied and removed."""

    total: int
    copied: int
    removed: int
    """A changed image counts as one removed and one copied."""
