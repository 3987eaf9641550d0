"""The k nearest images under one weighting: by a scan, by exact bounds, or by reranking FAISS's candidates."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbir_faiss.backends.interface import Selection
from cbir_faiss.ranking.probe import Probe, Scored
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Floats, Rows, Slots

FIRST_DEPTH = 20  # every k up to this does the same work, so the top 5 is the start of the top 15
# benchmarks/constants.py measures the next three.
CANDIDATES = 132  # at first, for the first depth and up to 10,000 images
CROWDING = 0.33  # beyond that, their number grows as this power of the number of images
FAR_END = 0.4  # of the candidates. If this part holds hits, others are likely to lie beyond it.
WIDENING = 3
NARROW = 100  # scanning a filter's images beats FAISS where it passes under one in this many


def nearest(probe: Probe, weighting: Weighting, selection: Selection, k: int, exact: bool = False) -> Scored:
    """Return the `k` nearest of the selected images, in order."""
    depth = max(k, FIRST_DEPTH)
    size = _first_size(probe, weighting, selection, depth)
    if probe.groups:
        depth = max(min(depth, probe.groups.most_hits(probe.snapshot.total, probe.left_out)), 1)
    if not _worth_asking(probe, selection, size):
        scored = probe.score(weighting, selection.slots)
    elif exact or not weighting.reduced_weights:
        scored = _exact(probe, weighting, selection, depth)
    elif weighting.all_reduced:
        scored = _reranked(probe, weighting, selection, depth, size)
    else:
        scored = _mixed(probe, weighting, selection, depth, size)
    return probe.best(scored, k)


def is_approximate(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> bool:
    """Whether `nearest` may miss a hit at this depth."""
    size = _first_size(probe, weighting, selection, depth)
    return bool(weighting.reduced_weights) and _worth_asking(probe, selection, size)


def with_candidates(probes: Sequence[Probe], weighting: Weighting, selection: Selection) -> Sequence[Probe]:
    """Return the probes with their first candidates, which FAISS finds faster for many queries at once."""
    if len(probes) < 2 or not is_approximate(probes[0], weighting, selection, FIRST_DEPTH):
        return probes
    size = _first_size(probes[0], weighting, selection, FIRST_DEPTH)
    found = _candidates(probes[0], weighting, selection, np.array([probe.row for probe in probes]), size)
    return [probe._replace(candidates=slots) for probe, slots in zip(probes, found, strict=True)]


def around(probe: Probe, weighting: Weighting, selection: Selection, rows: Rows, size: int, exact: bool) -> Slots:
    """Return about `size` images near each row, in no order. The caller rescores them, so they aren't reranked."""
    pools = []
    if weighting.all_reduced and not exact and _worth_asking(probe, selection, size // 4):
        pools = [*_candidates(probe, weighting, selection, rows, size), selection.unindexed]
    if not pools or len(pools[0]) < size:
        others = (probe._replace(row=row, candidates=None) for row in rows)
        pools = [nearest(other, weighting, selection, size, exact).slots for other in others]
    return probe.others(np.unique(np.concatenate(pools)))


def _candidates(probe: Probe, weighting: Weighting, selection: Selection, rows: Rows, size: int) -> list[Slots]:
    weights = weighting.reduced_weights
    if probe.text_column and (name := probe.text_column.name) in weights:
        # Words come with a palette or an image that no hit is close to, and squares overstate those distances.
        weights = weights | {name: 2 * weights[name]}
    return selection.candidates(weights, rows, size)


def _first_size(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> int:
    # PCA's error hides more neighbors in a large collection, and where there are few descriptors to average it out.
    crowding = max(1, selection.count / 10_000) ** CROWDING
    doubt = crowding * max(1, 4 / len(weighting.names)) ** 0.5 * (4 if probe.text_column else 1)
    return int((CANDIDATES + 3 * (depth - FIRST_DEPTH)) * doubt)


def _worth_asking(probe: Probe, selection: Selection, size: int) -> bool:
    """Whether asking for so many candidates is quicker than a scan."""
    indexed = selection.count - len(selection.unindexed)
    return indexed > 4 * size and (indexed * NARROW > probe.snapshot.total or probe.snapshot.remote)


def _widening(probe: Probe, weighting: Weighting, selection: Selection, size: int) -> Iterator[tuple[Scored, int]]:
    """Yield the true distances of more candidates each time, and the length of their far end."""
    while _worth_asking(probe, selection, size):
        found = probe.candidates
        if found is None or len(found) != size:
            [found] = _candidates(probe, weighting, selection, probe.row[None], size)
        if len(found) == size:  # or else a filter left too few in the IVF lists that were scanned
            slots = np.concatenate([selection.unindexed, found]) if len(selection.unindexed) else found
            yield probe.score(weighting, slots), int(FAR_END * size)
        size *= WIDENING


def _reranked(probe: Probe, weighting: Weighting, selection: Selection, depth: int, size: int) -> Scored:
    """Widen for as long as the far end holds hits, so hard queries and drifted content cost time, not recall."""
    strays = depth // 40  # this few there say little about what lies beyond
    for scored, far in _widening(probe, weighting, selection, size):
        cut = probe.cut(scored, depth)
        if cut < np.inf and np.count_nonzero(scored.distances[-far:] <= cut) <= strays:
            return scored
    return _exact(probe, weighting, selection, depth)


def _mixed(probe: Probe, weighting: Weighting, selection: Selection, depth: int, size: int) -> Scored:
    """Take candidates by the reduced descriptors, then add every image that the others could bring in."""
    bounds = _bounds(probe, weighting, selection)
    for scored, far in _widening(probe, weighting, selection, size):
        # Any other image is taken to be no closer, by the reduced descriptors, than those at the far end.
        floor = (scored.parts[-far:] @ (weighting.shares * weighting.reduced)).min(initial=np.inf)
        cut = probe.cut(scored, depth)
        if cut < np.inf and len(doubtful := selection.slots[bounds <= cut - floor]) <= 4 * len(scored.slots):
            return scored.join(probe.score(weighting, np.setdiff1d(doubtful, scored.slots, assume_unique=True)))
    return _exact(probe, weighting, selection, depth)


def _exact(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> Scored:
    """Score every image that lower bounds don't rule out."""
    if weighting.all_reduced:
        return probe.score(weighting, selection.slots)
    bounds, size, cut, limit = _bounds(probe, weighting, selection), depth + depth // 8, np.inf, 0.0
    while cut == np.inf and limit < np.inf:  # the first few may be left out, or all in one group
        limit = np.partition(bounds, size)[size] if size < len(bounds) else np.inf
        scored = probe.score(weighting, selection.slots[(bounds <= limit).nonzero()[0]])
        cut, size = probe.cut(scored, depth), 4 * size
    if cut <= limit:
        return scored
    return scored.join(probe.score(weighting, selection.slots[(bounds > limit) & (bounds <= np.float64(cut))]))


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
