"""One query row and the snapshot that it searches: scoring images, and putting them in order."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.interface import Groups, Snapshot
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Doubles, Rows, Slots, is_among
from cbir_faiss.vectors.metrics.column import Column

Positions = NDArray[np.intp]


class Scored(NamedTuple):
    slots: Slots
    distances: Doubles
    parts: Doubles
    """Each descriptor's own distance, with shape (slots, names)."""

    def take(self, positions: Positions | slice) -> "Scored":
        return Scored(self.slots[positions], self.distances[positions], self.parts[positions])

    def join(self, other: "Scored") -> "Scored":
        return Scored._make(map(np.concatenate, zip(self, other, strict=True)))


class Probe(NamedTuple):
    snapshot: Snapshot
    row: Rows
    left_out: Slots | None = None
    """Sorted slots that are never hits, such as the query's own."""
    groups: Groups | None = None
    """If given, only the best image of each group is a hit."""
    source: Literal["stored", "picture", "description"] = "picture"
    """What made the row: an image among those that are searched, another picture, or in part a palette or words."""
    text_column: Column | None = None
    """The column whose vector came from words."""
    id_ranks: Callable[[Slots], Positions] | None = None
    """Gives numbers that sort as the slots' ids do. A whole ranking has too many ties to look their ids up."""
    candidates: Slots | None = None
    """The first candidates, if they were found together with those of other queries."""
    scanned: tuple[Weighting, Scored] | None = None
    """Every selected image's distance under one weighting, without parts, if those were found in that way."""

    def others(self, slots: Slots) -> Slots:
        """Return the slots that aren't left out."""
        return slots if self.left_out is None else slots[~is_among(slots, self.left_out)]

    def score(self, weighting: Weighting, slots: Slots) -> Scored:
        """Return the true distances of the slots that aren't left out, in their order."""
        slots = self.others(slots)
        parts = weighting.measure(self.snapshot, self.row, slots)
        return Scored(slots, weighting.mean(parts), parts)

    def best(self, scored: Scored, k: int) -> Scored:
        return scored.take(self.lowest(scored.slots, scored.distances, k))

    def cut(self, scored: Scored, k: int) -> float:
        """Return the distance of the `k`th hit among `scored`, or infinity if there are fewer."""
        distances = scored.distances
        if self.groups:
            distances = distances[self._group_bests(scored.slots, distances, k)]
        return float(np.partition(distances, k - 1)[k - 1]) if len(distances) >= k else np.inf

    def keys(self, slots: Slots) -> NDArray[np.int64]:
        """Return numbers that no two hits may share."""
        return self.groups.of(slots) if self.groups else slots

    def lowest(self, slots: Slots, values: Doubles, k: int) -> Positions:
        """Return the positions of the `k` hits with the lowest values, in order. Ties go by id."""
        if self.groups and len(values):
            bests = self._group_bests(slots, values, k)
            near = (values <= values[bests[:k][-1]]).nonzero()[0]
            order: Positions = near[self._sorted(slots[near], values[near], len(near))]
            return order[_firsts(self.groups.of(slots[order]))[:k]]
        return self._sorted(slots, values, k)

    def _group_bests(self, slots: Slots, values: Doubles, k: int) -> Positions:
        """Return the position of the lowest value of each group, in order: for `k` groups or more, or for all."""
        size = 8 * k
        while True:
            near = values.argpartition(size)[:size] if 4 * size < len(values) else np.arange(len(values))
            near = near[values[near].argsort()]
            bests: Positions = near[_firsts(self.keys(slots[near]))]
            if len(bests) >= k or len(near) == len(values):
                return bests
            size *= 8

    def _sorted(self, slots: Slots, values: Doubles, k: int) -> Positions:
        order: Positions
        if len(values) > 4 * k + 512:
            near = (values <= np.partition(values, k - 1)[k - 1]).nonzero()[0]
            order = near[values[near].argsort()]
        else:
            order = values.argsort()
        ranked = values[order[: k + 1]]
        if np.count_nonzero(ranked[1:] == ranked[:-1]):
            ranked = values[order]
            ranked = ranked[: ranked.searchsorted(ranked[:k][-1], "right")]
            differs = np.concatenate([[True], ranked[1:] != ranked[:-1], [True]])  # from the value before
            tied = (~(differs[:-1] & differs[1:])).nonzero()[0]
            by_id = (self.id_ranks or self._look_up_ranks)(slots[order[tied]])
            order[tied] = order[tied][(differs[tied].cumsum() * (by_id.max(initial=0) + 1) + by_id).argsort()]
        return order[:k]

    def _look_up_ranks(self, slots: Slots) -> Positions:
        return ranks([record.id for record in self.snapshot.records(slots)])


def _firsts(keys: NDArray[np.int64]) -> Positions:
    """Return where each key first occurs, in order."""
    return np.sort(np.unique(keys, return_index=True)[1])


def ranks(ids: Sequence[str]) -> Positions:
    """Return each id's place in sorted order."""
    return np.argsort(sorted(range(len(ids)), key=ids.__getitem__))
