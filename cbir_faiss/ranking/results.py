"""What a search returns."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from cbir_faiss.backends.interface import Record
from cbir_faiss.models import Metadata


class Breakdown:
    """The weighted parts of the distances of one search's hits."""

    def __init__(self, names: tuple[str, ...], parts: NDArray[np.float64], shares: NDArray[np.float64]) -> None:
        self.names, self._parts, self._shares = names, parts, shares

    @cached_property
    def weighted(self) -> list[list[float]]:
        weighted: list[list[float]] = (self._parts * self._shares).tolist()
        return weighted


class Hit(msgspec.Struct, eq=False, gc=False):  # a Struct is made several times faster than another object
    """One image that a search found. `parts` and `metadata` are made when read, as most callers skip them."""

    id: str
    distance: float
    score: float | None
    """Where feedback or a rerank set the order: the score that did. Higher is better."""
    record: Record
    breakdown: Breakdown
    _position: int

    @property
    def parts(self) -> dict[str, float]:
        """Each descriptor's weighted part of the distance. The parts add up to it."""
        breakdown = self.breakdown
        return dict(zip(breakdown.names, breakdown.weighted[self._position]))  # noqa: B905 - strict doubles the cost

    @property
    def metadata(self) -> Metadata:
        """A new dict of the image's metadata."""
        return self.record.metadata()

    @property
    def size(self) -> tuple[int, int]:
        """The upright picture's width and height in pixels, whatever the metadata says."""
        return self.record.width, self.record.height

    def as_dict(self) -> dict[str, Any]:
        """Return the hit as plain data, for JSON."""
        return {
            "id": self.id,
            "distance": self.distance,
            "parts": self.parts,
            "metadata": self.record.metadata(),
            "score": self.score,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and self.as_dict() == other.as_dict()

    def __repr__(self) -> str:
        score = "" if self.score is None else f", score={self.score:.4g}"
        return f"Hit(id={self.id!r}, distance={self.distance:.4g}{score})"


class Hits(list[Hit]):
    """A list of hits, best first, that also says how they were ranked."""

    def __init__(
        self, hits: Iterable[Hit], weights: dict[str, float], components: dict[str, list[float]], notes: list[str]
    ) -> None:
        super().__init__(hits)
        self.weights = weights
        """Each descriptor's weight, after any feedback."""
        self.components = components
        """The weights within each descriptor that has them."""
        self.notes = notes
        """Anything that the caller may not expect, such as feedback that had too few marks."""
        self.as_html: Callable[[Hits], str] | None = None
        """Draws the hits in a notebook, with pictures from their index."""

    def as_dict(self) -> dict[str, Any]:
        """Return the result as plain data, for JSON."""
        hits = list(map(Hit.as_dict, self))
        return {"hits": hits, "weights": self.weights, "components": self.components, "notes": self.notes}

    def to_records(self) -> list[dict[str, JsonValue]]:
        """Return a flat dict for each hit, as `pandas.DataFrame` takes them.

        The keys are `rank`, `id`, `distance`, `score`, `parts.NAME` for each descriptor, and those of the metadata.
        A metadata key that is one of the others becomes `metadata.KEY`.
        """
        records = []
        for rank, hit in enumerate(self, 1):
            record: dict[str, JsonValue] = {"rank": rank, "id": hit.id, "distance": hit.distance, "score": hit.score}
            record |= {f"parts.{name}": part for name, part in hit.parts.items()}
            record |= {f"metadata.{key}" if key in record else key: value for key, value in hit.metadata.items()}
            records.append(record)
        return records

    def _repr_html_(self) -> str | None:
        return self.as_html(self) if self.as_html else None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"as_html": None}  # an open index can't be pickled
