"""The k nearest images under one weighting: by a scan, by exact bounds, or by reranking FAISS's candidates."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbir_faiss.backends.interface import Selection
from cbir_faiss.ranking.probe import Positions, Probe, Scored
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Floats, Rows, Slots
from cbir_faiss.vectors.coarse import Bounds

FIRST_DEPTH = 20  # every k up to this does the same work, so the top 5 is the start of the top 15
# benchmarks/constants.py measures the next three.
CANDIDATES = 360  # at first, for the first depth and up to `UNCROWDED` images
CROWDING = 0.33  # beyond that, their number grows as this power of the number of images
FAR_END = 0.25  # of the candidates. If this part holds hits, others are likely to lie beyond it.
UNCROWDED = 40_000
WIDENING = 3
NARROW = 100  # scanning a filter's images beats FAISS where it passes under one in this many


def nearest(probe: Probe, weighting: Weighting, selection: Selection, k: int, exact: bool = False) -> Scored:
    """Return the `k` nearest of the selected images, in order."""
    depth = max(k, FIRST_DEPTH)
    size = _first_size(probe, weighting, selection, depth)
    if probe.groups:
        depth = max(min(depth, probe.groups.most_hits(probe.snapshot.total, probe.left_out)), 1)
    if exact or not weighting.reduced_weights or not _worth_asking(probe, selection, size):
        return probe.best(_exact(probe, weighting, selection, depth), k)
    if weighting.all_reduced:
        return _reranked(probe, weighting, selection, k, depth, size)
    return probe.best(_mixed(probe, weighting, selection, depth, size), k)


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
    # PCA's error hides more neighbors in a large collection, where there are few descriptors to average it out, and
    # from a query that is unlike the images that it was fitted to.
    crowding = max(1, selection.count / UNCROWDED) ** CROWDING
    doubt = crowding * max(1, 4 / len(weighting.names)) ** 0.5 * (1 if probe.is_picture else 4)
    return int((CANDIDATES + 3 * (depth - FIRST_DEPTH)) * doubt)


def _worth_asking(probe: Probe, selection: Selection, size: int) -> bool:
    """Whether asking for so many candidates is quicker than a scan."""
    return selection.count - len(selection.unindexed) > 4 * size and not _is_narrow(probe, selection)


def _is_narrow(probe: Probe, selection: Selection) -> bool:
    return selection.count * NARROW <= probe.snapshot.total and not probe.snapshot.remote


def _widening(probe: Probe, weighting: Weighting, selection: Selection, size: int) -> Iterator[Slots]:
    """Yield more candidates each time, for as long as that beats a scan."""
    while _worth_asking(probe, selection, size):
        found = probe.candidates
        if found is None or len(found) != size:
            [found] = _candidates(probe, weighting, selection, probe.row[None], size)
        if len(found) == size:  # or else a filter left too few in the IVF lists that were scanned
            yield found
        size *= WIDENING


def _reranked(probe: Probe, weighting: Weighting, selection: Selection, k: int, depth: int, size: int) -> Scored:
    """Widen for as long as the far end holds hits, so hard queries and drifted content cost time, not recall."""
    strays = depth // 40  # this few there say little about what lies beyond
    for found in _widening(probe, weighting, selection, size):
        scored, order = _best_candidates(probe, weighting, selection, found, depth)
        if len(order) == depth:
            hits = scored.slots[order if probe.groups else scored.distances <= scored.distances[order[-1]]]
            if len(set(hits.tolist()).intersection(_far_end(found).tolist())) <= strays:
                return scored.take(order[:k])
    return probe.best(_exact(probe, weighting, selection, depth), k)


def _best_candidates(
    probe: Probe, weighting: Weighting, selection: Selection, found: Slots, depth: int
) -> tuple[Scored, Positions]:
    """Score the unindexed images, and the candidates that could be hits. Return those, and the places of the hits."""
    only_histograms = len(weighting.histograms) == len(weighting.names)
    copy = selection.coarse_copy(weighting.histograms, len(found)) if only_histograms else None
    count = 2 * depth
    while True:
        slots, beyond = copy.closest(probe.row, found, count) if copy and 2 * count < len(found) else (found, np.inf)
        scored = probe.score(
            weighting, np.concatenate([slots, selection.unindexed]) if len(selection.unindexed) else slots
        )
        order = probe.lowest(scored.slots, scored.distances, depth)
        if slots is found or (len(order) == depth and scored.distances[order[-1]] < beyond):
            return scored, order
        count *= WIDENING


def _mixed(probe: Probe, weighting: Weighting, selection: Selection, depth: int, size: int) -> Scored:
    """Take candidates by the reduced descriptors, then add every image that the others could bring in."""
    bounds = sum(_unreduced_bounds(probe, weighting, selection), np.float32(0))
    for found in _widening(probe, weighting, selection, size):
        scored = probe.score(weighting, np.concatenate([selection.unindexed, found]))
        # Any other image is taken to be no closer, by the reduced descriptors, than those at the far end.
        far = scored.parts[-len(_far_end(found)) :]
        floor, cut = (far @ (weighting.shares * weighting.reduced)).min(initial=np.inf), probe.cut(scored, depth)
        if cut < np.inf and len(doubtful := selection.slots[bounds <= cut - floor]) <= 4 * len(scored.slots):
            return scored.join(probe.score(weighting, np.setdiff1d(doubtful, scored.slots, assume_unique=True)))
    return _exact(probe, weighting, selection, depth)


def _far_end(candidates: Slots) -> Slots:
    return candidates[-max(int(FAR_END * len(candidates)), 1) :]


def _exact(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> Scored:
    """Score every selected image that could be among the first `depth`."""
    if selection.count <= 6 * depth or _is_narrow(probe, selection):
        return probe.score(weighting, selection.slots)
    terms, slack, first = _unreduced_bounds(probe, weighting, selection), 0.0, depth
    if weighting.histograms and (coarse := selection.coarse_bounds(weighting.histograms, probe.row)):
        terms, slack, first = [*terms, coarse.lower], coarse.slack, depth + len(selection.unindexed)
    if not terms:
        return probe.score(weighting, selection.slots)
    return _pruned(probe, weighting, selection.slots, Bounds(sum(terms[1:], terms[0]), slack), depth, first)


def _pruned(probe: Probe, weighting: Weighting, slots: Slots, bounds: Bounds, depth: int, first: int) -> Scored:
    """Score the slots that their bounds don't rule out of the first `depth`, starting with the `first` lowest."""
    lower, first = bounds.lower, first + depth // 8
    while first < len(slots):
        limit = np.partition(lower, first)[first] + bounds.slack
        scored = probe.score(weighting, slots[lower <= limit])
        cut = np.float64(probe.cut(scored, depth))
        if cut <= limit:
            return scored
        if cut < np.inf:
            return scored.join(probe.score(weighting, slots[(lower > limit) & (lower <= cut)]))
        first *= 4  # those were left out, or in too few groups
    return probe.score(weighting, slots)


def _unreduced_bounds(probe: Probe, weighting: Weighting, selection: Selection) -> list[Floats]:
    """Return, for each descriptor that isn't reduced, at most its part of each selected image's distance."""
    terms = []
    for column, share, reduced in zip(weighting.columns, weighting.shares, weighting.reduced, strict=True):
        if not reduced:
            bound = selection.lower_bounds(column, probe.row, weighting.components.get(column.name))
            if bound is None:
                parts = weighting.only(column.name).measure(probe.snapshot, probe.row, selection.slots)
                bound = parts[:, 0].astype(np.float32)
            bound *= np.float32(share * (1 - 1e-5))  # the margin covers float32's rounding
            terms.append(bound)
    return terms
