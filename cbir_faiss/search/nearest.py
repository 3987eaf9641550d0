"""The k nearest images under one weighting: by a scan, by exact bounds, or by a reranked shortlist."""

from typing import NamedTuple

import numpy as np

from cbir_faiss.features.layout import Rows
from cbir_faiss.search.collection import Collection, Selection, Slots
from cbir_faiss.search.weighting import Doubles, Floats, Weighting

ORDINARY_K = 20  # every k up to this does the same work, so the top 5 is the start of the top 15
SHORTLIST_PER_HIT = 6
WIDENING = 3


class Scored(NamedTuple):
    slots: Slots
    distances: Doubles
    parts: Doubles
    """Each descriptor's own distance, with shape (slots, names)."""

    def take(self, positions: np.ndarray | slice) -> "Scored":
        return Scored(self.slots[positions], self.distances[positions], self.parts[positions])

    def join(self, other: "Scored") -> "Scored":
        return Scored(*map(np.concatenate, zip(self, other, strict=True)))


class Probe(NamedTuple):
    """A query's row, aimed at a collection. `own` is its slot there, which is left out of the results."""

    collection: Collection
    row: Rows
    own: int | None = None

    def score(self, weighting: Weighting, slots: Slots) -> Scored:
        parts = weighting.measure(self.collection, self.row, slots)
        return Scored(slots, weighting.mean(parts), parts)

    def others(self, slots: Slots) -> Slots:
        return slots if self.own is None else slots[slots != self.own]

    def best(self, scored: Scored, k: int) -> Scored:
        """Return the `k` closest in order, without the query's own image."""
        if self.own is not None and len(own := (scored.slots == self.own).nonzero()[0]):
            order = lowest(self.collection, scored.slots, scored.distances, k + 1)
            return scored.take(order[order != own[0]][:k])
        return scored.take(lowest(self.collection, scored.slots, scored.distances, k))


def lowest(collection: Collection, slots: Slots, values: Doubles, k: int) -> np.ndarray:
    """Return the positions of the `k` lowest values in order. Ties go by id."""
    if len(values) > 4 * k + 512:
        near = (values <= np.partition(values, k - 1)[k - 1]).nonzero()[0]
        order = near[values[near].argsort()]
    else:
        order = values.argsort()
    ranked = values[order[: k + 1]]
    if not (ranked[1:] == ranked[:-1]).any():
        return order[:k]
    ranked = values[order]
    ranked = ranked[: ranked.searchsorted(ranked[:k][-1], "right")]
    equal = (ranked[1:] == ranked[:-1]).nonzero()[0]
    tied = np.union1d(equal, equal + 1)
    ids = [label.id for label in collection.labels(slots[order[tied]])]
    keys = sorted(zip(ranked[tied].tolist(), ids, order[tied].tolist(), strict=True))
    order[tied] = [position for _, _, position in keys]
    return order[:k]


def nearest(probe: Probe, weighting: Weighting, selection: Selection, k: int, exact: bool = False) -> Scored:
    """Return the `k` nearest of the selected images, in order."""
    depth = max(k, ORDINARY_K) + (probe.own is not None)
    size = shortlist_size(weighting, selection, depth)
    if not worth_shortlisting(selection, size):
        scored = probe.score(weighting, selection.slots)
    elif any(weighting.reduced) and not exact:
        scored = _shortlisted(probe, weighting, selection, depth, size)
    else:
        scored = _bounded(probe, weighting, selection, depth)
    return probe.best(scored, k)


def shortlist_size(weighting: Weighting, selection: Selection, depth: int) -> int:
    # Crowded collections hide more neighbors behind the reduction's error.
    crowding = max(1.0, selection.count / 10_000) ** 0.25
    return int((ORDINARY_K * (SHORTLIST_PER_HIT - 2) + 2 * depth) * crowding)


def worth_shortlisting(selection: Selection, size: int) -> bool:
    return selection.count - len(selection.unindexed) > WIDENING * size


def _shortlisted(probe: Probe, weighting: Weighting, selection: Selection, depth: int, size: int) -> Scored:
    """Rerank a FAISS shortlist, and widen it for as long as its far end still holds good images.

    So hard queries, odd weights and drifted content cost time, not recall.
    """
    bounds = None if all(weighting.reduced) else _bounds(probe, weighting, selection)
    scored: Scored | None = None
    while worth_shortlisting(selection, size):
        [listed] = selection.shortlist(weighting, probe.row[None], size)
        if len(listed) >= depth:
            slots = np.concatenate([listed, selection.unindexed]) if len(selection.unindexed) else listed
            scored = probe.score(weighting, slots)
            cut = np.partition(scored.distances, depth - 1)[depth - 1]
            far_end = slice(len(listed) * 2 // 3, len(listed))
            if bounds is None:
                if scored.distances[far_end].min() > cut:
                    return scored
            else:
                # An unlisted image is taken to be no closer, by the reduced descriptors, than the far end.
                floor = (scored.parts[far_end] @ (weighting.shares * weighting.reduced)).min()
                doubtful = selection.slots[bounds <= cut - floor]
                if len(doubtful) <= WIDENING * size:
                    return scored.join(probe.score(weighting, np.setdiff1d(doubtful, slots)))
        size *= WIDENING
    return _bounded(probe, weighting, selection, depth, bounds)


def _bounded(
    probe: Probe, weighting: Weighting, selection: Selection, depth: int, bounds: Floats | None = None
) -> Scored:
    """Score every image that the unreduced descriptors don't rule out, so the result is exact."""
    if all(weighting.reduced):
        return probe.score(weighting, selection.slots)
    if bounds is None:
        bounds = _bounds(probe, weighting, selection)
    spare = depth + depth // 8
    limit = np.partition(bounds, spare)[spare]
    scored = probe.score(weighting, selection.slots[(bounds <= limit).nonzero()[0]])
    cut = np.partition(scored.distances, depth - 1)[depth - 1]
    if cut <= limit:
        return scored
    return scored.join(probe.score(weighting, selection.slots[(bounds > limit) & (bounds <= cut)]))


def _bounds(probe: Probe, weighting: Weighting, selection: Selection) -> Floats:
    """Return, for each selected image, at most the part of its distance that the unreduced descriptors make."""
    total = None
    for column, share, reduced in zip(weighting.columns, weighting.shares, weighting.reduced, strict=True):
        if reduced:
            continue
        bound = selection.lower_bounds(column, probe.row, weighting.components.get(column.name))
        if bound is None:
            parts = weighting.only(column.name).measure(probe.collection, probe.row, selection.slots)
            bound = parts[:, 0].astype(np.float32)
        bound *= np.float32(share * (1 - 1e-5))  # the margin covers float32's rounding
        total = bound if total is None else total + bound
    assert total is not None
    return total
