"""The k nearest images under one weighting: by a scan, by exact bounds, or by a reranked shortlist."""

from collections.abc import Iterator

import numpy as np

from cbir_faiss.backends.interface import Selection
from cbir_faiss.ranking.probe import Probe, Scored
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Floats, Rows, Slots

ORDINARY_K = 20  # every k up to this does the same work, so the top 5 is the start of the top 15
SHORTLIST = 132  # at first, for an ordinary k and up to 10,000 images
FAR_END = 0.4  # of a shortlist. If this part holds hits, others are likely to lie beyond it.
WIDENING = 3
NARROW = 100  # scanning a filter's images beats FAISS where it passes under one in this many


def nearest(probe: Probe, weighting: Weighting, selection: Selection, k: int, exact: bool = False) -> Scored:
    """Return the `k` nearest of the selected images, in order."""
    depth = max(k, ORDINARY_K)
    # More neighbors hide behind the reduction's error in a crowd, and where few descriptors average it out.
    crowding = max(1, selection.count / 10_000) ** 0.33
    doubt = crowding * max(1, 4 / len(weighting.names)) ** 0.5
    size = int((SHORTLIST + 3 * (depth - ORDINARY_K)) * doubt)
    if not worth_shortlisting(probe, selection, size):
        scored = probe.score(weighting, selection.slots)
    elif exact or not weighting.reduced_weights:
        scored = _bounded(probe, weighting, selection, depth)
    elif weighting.all_reduced:
        return _shortlisted(probe, weighting, selection, k, size)
    else:
        scored = _mixed(probe, weighting, selection, depth, size)
    return probe.best(scored, k)


def around(probe: Probe, weighting: Weighting, selection: Selection, rows: Rows, size: int, exact: bool) -> Slots:
    """Return about `size` near each row, in no order. For a pool that is scored anew, FAISS's word is enough."""
    pools = []
    if weighting.all_reduced and not exact and worth_shortlisting(probe, selection, size // 4):
        pools = [*selection.candidates(weighting.reduced_weights, rows, size), selection.unindexed]
    if not pools or len(pools[0]) < size:
        pools = [nearest(probe._replace(row=row), weighting, selection, size, exact).slots for row in rows]
    return probe.others(np.unique(np.concatenate(pools)))


def worth_shortlisting(probe: Probe, selection: Selection, size: int) -> bool:
    indexed = selection.count - len(selection.unindexed)
    return indexed > 4 * size and indexed * NARROW > probe.snapshot.total


def _widening(probe: Probe, weighting: Weighting, selection: Selection, size: int) -> Iterator[tuple[Scored, int]]:
    """Yield true scores for a shortlist that grows each time, and the length of its far end."""
    while worth_shortlisting(probe, selection, size):
        [listed] = selection.candidates(weighting.reduced_weights, probe.row[None], size)
        if len(listed) == size:  # or else a filter left too few in the cells that were scanned
            slots = np.concatenate([selection.unindexed, listed]) if len(selection.unindexed) else listed
            yield probe.score(weighting, slots), int(FAR_END * size)
        size *= WIDENING


def _shortlisted(probe: Probe, weighting: Weighting, selection: Selection, k: int, size: int) -> Scored:
    """Widen for as long as the far end holds hits, so hard queries and drifted content cost time, not recall."""
    depth = max(k, ORDINARY_K)
    strays = (depth + ORDINARY_K) // 40  # this few there say little about what lies beyond
    for scored, far in _widening(probe, weighting, selection, size):
        order = probe.lowest(scored.slots, scored.distances, depth)
        if np.count_nonzero(scored.distances[-far:] <= scored.distances[order[-1]]) <= strays:
            return scored.take(order[:k])
    return probe.best(probe.score(weighting, selection.slots), k)


def _mixed(probe: Probe, weighting: Weighting, selection: Selection, depth: int, size: int) -> Scored:
    """Shortlist by the reduced descriptors, then add every image that the others could bring in."""
    bounds = _bounds(probe, weighting, selection)
    for scored, far in _widening(probe, weighting, selection, size):
        # An unlisted image is taken to be no closer, by the reduced descriptors, than any at the far end.
        floor = (scored.parts[-far:] @ (weighting.shares * weighting.reduced)).min()
        doubtful = selection.slots[bounds <= _cut(scored, depth) - floor]
        if len(doubtful) <= 4 * len(scored.slots):
            return scored.join(probe.score(weighting, np.setdiff1d(doubtful, scored.slots, assume_unique=True)))
    return _bounded(probe, weighting, selection, depth)


def _bounded(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> Scored:
    """Score every image that the unreduced descriptors don't rule out, so the result is exact."""
    if weighting.all_reduced:
        return probe.score(weighting, selection.slots)
    bounds, spare = _bounds(probe, weighting, selection), depth + depth // 8
    limit = np.partition(bounds, spare)[spare]
    scored = probe.score(weighting, selection.slots[(bounds <= limit).nonzero()[0]])
    if (cut := _cut(scored, depth)) <= limit:
        return scored
    return scored.join(probe.score(weighting, selection.slots[(bounds > limit) & (bounds <= cut)]))


def _cut(scored: Scored, depth: int) -> np.float64:
    cut: np.float64 = np.partition(scored.distances, depth - 1)[depth - 1]
    return cut


def _bounds(probe: Probe, weighting: Weighting, selection: Selection) -> Floats:
    """Return, for each selected image, at most the part of its distance that the unreduced descriptors make."""
    terms = []
    for column, share, reduced in zip(weighting.columns, weighting.shares, weighting.reduced, strict=True):
        if not reduced:
            bound = selection.lower_bounds(column, probe.row, weighting.components.get(column.name))
            if bound is None:
                parts = weighting.only(column.name).measure(probe.snapshot, probe.row, selection.slots)
                bound = parts[:, 0].astype(np.float32)
            bound *= np.float32(share * (1 - 1e-5))  # the margin covers float32's rounding
            terms.append(bound)
    return sum(terms[1:], terms[0])
