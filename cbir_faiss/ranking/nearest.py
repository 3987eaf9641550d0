"""The k nearest images under one weighting: by a scan, by exact bounds, or by reranking FAISS's candidates."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cbir_faiss.backends.interface import Selection
from cbir_faiss.ranking.exact import is_narrow, scan, unreduced_bounds
from cbir_faiss.ranking.probe import Positions, Probe, Scored
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Rows, Slots
from cbir_faiss.vectors.coarse import CoarseCopy

FIRST_DEPTH = 20  # every k up to this does the same work, so the top 5 is the start of the top 15
# benchmarks/constants.py measures the next three.
CANDIDATES = 240  # at first, for the first depth and up to `UNCROWDED` images
CROWDING = 0.2  # beyond that, their number grows as this power of the number of images
FAR_END = 0.25  # of the candidates. If this part holds hits, others are likely to lie beyond it.
UNCROWDED = 10_000
ENOUGH_DESCRIPTORS = 6.3  # about those of the default preset
BY_SOURCE = {"stored": 0.75, "picture": 1, "description": 4}  # times as many candidates
WIDENING = 2
SORTED = 3  # an 8-bit copy sorts this many candidates for each hit, or one in this many
WITHOUT_COSINES = 1.7  # times as many candidates, where plain squared distances find them


def nearest(probe: Probe, weighting: Weighting, selection: Selection, k: int, exact: bool = False) -> Scored:
    """Return the `k` nearest of the selected images, in order."""
    depth = max(k, FIRST_DEPTH)
    size = _first_size(probe, weighting, selection, depth)
    if probe.groups:
        depth = max(min(depth, probe.groups.most_hits(probe.snapshot.total, probe.left_out)), 1)
    if exact or not weighting.reduced_weights or not _worth_asking(probe, selection, size):
        return probe.best(scan(probe, weighting, selection, depth), k)
    if weighting.all_reduced:
        return _reranked(probe, weighting, selection, k, depth, size)
    return probe.best(_mixed(probe, weighting, selection, depth, size), k)


def is_approximate(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> bool:
    """Whether `nearest` may miss a hit at this depth."""
    size = _first_size(probe, weighting, selection, depth)
    return bool(weighting.reduced_weights) and _worth_asking(probe, selection, size)


def with_candidates(probes: Sequence[Probe], weighting: Weighting, selection: Selection) -> Iterable[Probe]:
    """Return the probes with their first candidates, which FAISS finds faster for many queries at once."""
    if len(probes) < 2 or not is_approximate(probes[0], weighting, selection, FIRST_DEPTH):
        return probes
    size = _first_size(probes[0], weighting, selection, FIRST_DEPTH)
    found = _candidates(probes[0], weighting, selection, np.array([probe.row for probe in probes]), size)
    return (probe._replace(candidates=slots) for probe, slots in zip(probes, found, strict=True))


def around(probe: Probe, weighting: Weighting, selection: Selection, rows: Rows, size: int, exact: bool) -> Slots:
    """Return about `size` images near each row, in no order. The caller rescores them, so they aren't reranked."""
    pools = []
    if weighting.all_reduced and not exact and _worth_asking(probe, selection, size // 4):
        pools = [*_candidates(probe, weighting, selection, rows, size), selection.unindexed]
    if not pools or len(pools[0]) < size:
        others = (probe._replace(row=row, candidates=None) for row in rows)
        pools = [nearest(other, weighting, selection, size, exact).slots for other in others]
    return probe.others(np.unique(np.concatenate(pools)))


def _candidates(probe: Probe, weighting: Weighting, selection: Selection, rows: Rows, size: int) -> Iterable[Slots]:
    weights = weighting.reduced_weights
    if probe.text_column and (name := probe.text_column.name) in weights:
        # Words come with a palette or an image that no hit is close to, and squares overstate those distances.
        weights = weights | {name: 2 * weights[name]}
    return selection.candidates(weights, rows, size)


def _first_size(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> int:
    # PCA's error hides more neighbors in a large collection, where there are few descriptors to average it out, and
    # from a query that is unlike the images that it was fitted to.
    doubt = max(
        (ENOUGH_DESCRIPTORS / weighting.effective_count) ** 0.7, 1 if selection.has_cosines else WITHOUT_COSINES
    )
    doubt *= max(1, selection.count / UNCROWDED) ** CROWDING * BY_SOURCE[probe.source]
    return int((CANDIDATES + 3 * (depth - FIRST_DEPTH)) * doubt)


def _worth_asking(probe: Probe, selection: Selection, size: int) -> bool:
    """Whether asking for so many candidates is quicker than a scan."""
    return selection.count - len(selection.unindexed) > 4 * size and not is_narrow(probe, selection)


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
    return probe.best(scan(probe, weighting, selection, depth), k)


def _best_candidates(
    probe: Probe, weighting: Weighting, selection: Selection, found: Slots, depth: int
) -> tuple[Scored, Positions]:
    """Score the unindexed images, and the candidates that could be hits. Return those, and the places of the hits."""
    only_histograms = len(weighting.histograms) == len(weighting.names)
    copy = selection.coarse_copy(weighting.histograms, len(found)) if only_histograms else None
    for slots, beyond in _likeliest(probe, copy, found, depth):
        scored = probe.score(
            weighting, np.concatenate([slots, selection.unindexed]) if len(selection.unindexed) else slots
        )
        order = probe.lowest(scored.slots, scored.distances, depth)
        if len(order) == depth and scored.distances[order[-1]] < beyond:
            break
    return scored, order


def _likeliest(probe: Probe, copy: CoarseCopy | None, found: Slots, depth: int) -> Iterator[tuple[Slots, float]]:
    """Yield more of the candidates each time, and at last all, with a distance that the others exceed."""
    if copy and (most := max(SORTED * depth, len(found) // SORTED)) < len(found):
        yield from copy.closest(probe.row, found, depth + depth // 4, most)
    yield found, np.inf


def _mixed(probe: Probe, weighting: Weighting, selection: Selection, depth: int, size: int) -> Scored:
    """Take candidates by the reduced descriptors, then add every image that the others could bring in."""
    bounds = sum(unreduced_bounds(probe, weighting, selection), np.float32(0))
    for found in _widening(probe, weighting, selection, size):
        scored = probe.score(weighting, np.concatenate([selection.unindexed, found]))
        # Any other image is taken to be no closer, by the reduced descriptors, than those at the far end.
        far = scored.parts[-len(_far_end(found)) :]
        floor, cut = (far @ (weighting.shares * weighting.reduced)).min(initial=np.inf), probe.cut(scored, depth)
        if cut < np.inf and len(doubtful := selection.slots[bounds <= cut - floor]) <= 4 * len(scored.slots):
            return scored.join(probe.score(weighting, np.setdiff1d(doubtful, scored.slots, assume_unique=True)))
    return scan(probe, weighting, selection, depth)


def _far_end(candidates: Slots) -> Slots:
    return candidates[-max(int(FAR_END * len(candidates)), 1) :]
