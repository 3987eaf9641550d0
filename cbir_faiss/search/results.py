"""What a search returns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cbir_faiss.models import Metadata


class Hit(NamedTuple):
    id: str
    distance: float
    parts: dict[str, float]
    """Each descriptor's weighted part of the distance. The parts add up to it."""
    metadata: Metadata
    score: float | None = None
    """Where feedback or a rerank set the order: the score that did. Higher is better."""


class Hits(list[Hit]):
    """A list of hits, best first, that also says how they were ranked."""

    def __init__(
        self,
        hits: Iterable[Hit],
        weights: dict[str, float],
        components: dict[str, list[float]],
        notes: list[str],
    ) -> None:
        super().__init__(hits)
        self.weights = weights
        """Each descriptor's weight, after any feedback."""
        self.components = components
        """The weights within each descriptor that has them."""
        self.notes = notes
        """Anything that the caller may not expect, such as feedback that had too few marks."""

    def as_dict(self) -> dict[str, Any]:
        """Return the result as plain data, for JSON."""
        return {
            "hits": [hit._asdict() for hit in self],
            "weights": self.weights,
            "components": self.components,
            "notes": self.notes,
        }
