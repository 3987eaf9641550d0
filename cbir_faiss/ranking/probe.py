"""A query aimed at a snapshot: scoring images, and putting them in order."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Doubles, Rows, Slots


class Scored(NamedTuple):
    slots: Slots
    distances: Doubles
    parts: Doubles
    """Each descriptor's own distance, with shape (slots, names)."""

    def take(self, positions: NDArray[np.intp]) -> "Scored":
        return Scored(self.slots[positions], self.distances[positions], self.parts.take(positions, 0))

    def join(self, other: "Scored") -> "Scored":
        return Scored._make(map(np.concatenate, zip(self, other, strict=True)))


class Probe(NamedTuple):
    snapshot: Snapshot
    row: Rows
    own: int | None = None
    """The query's slot, if it is a stored image that the results leave out."""
    id_ranks: Callable[[Slots], NDArray[np.intp]] | None = None
    """Gives numbers that sort as the slots' ids do. A whole ranking has too many ties to look their ids up."""

    def others(self, slots: Slots) -> Slots:
        return slots if self.own is None else slots[slots != self.own]

    def score(self, weighting: Weighting, slots: Slots) -> Scored:
        """Return the true distances of the slots, in their order, without the query's own."""
        slots = self.others(slots)
        parts = weighting.measure(self.snapshot, self.row, slots)
        return Scored(slots, weighting.mean(parts), parts)

    def best(self, scored: Scored, k: int) -> Scored:
        return scored.take(self.lowest(scored.slots, scored.distances, k))

    def lowest(self, slots: Slots, values: Doubles, k: int) -> NDArray[np.intp]:
        """Return the positions of the `k` lowest values in order. Ties go by id."""
        order: NDArray[np.intp]
        if len(values) > 4 * k + 512:
            near = (values <= np.partition(values, k - 1)[k - 1]).nonzero()[0]
            order = near[values[near].argsort()]
        else:
            order = values.argsort()
        ranked = values[order[: k + 1]]
        if np.count_nonzero(ranked[1:] == ranked[:-1]):
            ranked = values[order]
            ranked = ranked[: ranked.searchsorted(ranked[:k][-1], "right")]
            equal = (ranked[1:] == ranked[:-1]).nonzero()[0]
            tied = np.union1d(equal, equal + 1)
            by_id = (self.id_ranks or self._look_up_ranks)(slots[order[tied]])
            order[tied] = order[tied][np.lexsort((by_id, ranked[tied]))]
        return order[:k]

    def _look_up_ranks(self, slots: Slots) -> NDArray[np.intp]:
        return ranks([record.id for record in self.snapshot.records(slots)])


def ranks(ids: Sequence[str]) -> NDArray[np.intp]:
    """Return each id's place in sorted order."""
    return np.argsort(sorted(range(len(ids)), key=ids.__getitem__))
