"""The true nearest images of a whole selection. Lower bounds spare most of them from being measured."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbir_faiss.backends.interface import Selection
from cbir_faiss.ranking.probe import Probe, Scored
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Floats, Slots, is_among
from cbir_faiss.vectors.coarse import Bounds

NARROW = 100  # scanning a filter's images beats FAISS where it passes under one in this many
MOST_QUERIES, MOST_DISTANCES = 64, 2**23  # in one scan, which bounds its memory


def is_narrow(probe: Probe, selection: Selection) -> bool:
    return selection.count * NARROW <= probe.snapshot.total


def scan(probe: Probe, weighting: Weighting, selection: Selection, depth: int) -> Scored:
    """Score every selected image that could be among the first `depth`."""
    if probe.scanned and probe.scanned[0] is weighting:
        return probe.scanned[1]
    if selection.count <= 6 * depth or is_narrow(probe, selection):
        return probe.score(weighting, selection.slots)
    terms = unreduced_bounds(probe, weighting, selection)
    if weighting.histograms and (coarse := selection.coarse_bounds(weighting.histograms, probe.row)):
        bounds = coarse._replace(lower=sum(terms, coarse.lower))
        return _pruned(probe, weighting, selection.slots, bounds, depth, depth + len(selection.unindexed))
    if terms:
        return _pruned(probe, weighting, selection.slots, Bounds(sum(terms[1:], terms[0])), depth, depth)
    return probe.score(weighting, selection.slots)


def with_distances(probes: Sequence[Probe], weighting: Weighting, slots: Slots) -> Iterator[Probe]:
    """Yield the probes with their distances from all the `slots`, which are quicker to find for many at once."""
    at_once = min(max(MOST_DISTANCES // len(slots), 1), MOST_QUERIES)
    for start in range(0, len(probes), at_once):
        some = probes[start : start + at_once]
        blocks = weighting.measure_all(some[0].snapshot, np.array([probe.row for probe in some]), slots)
        for probe, distances in zip(some, np.hstack([weighting.mean(parts) for parts in blocks]), strict=True):
            scored = Scored(slots, distances, np.empty((len(slots), 0)))
            if probe.left_out is not None:
                scored = scored.take((~is_among(slots, probe.left_out)).nonzero()[0])
            yield probe._replace(scanned=(weighting, scored))


def _pruned(probe: Probe, weighting: Weighting, slots: Slots, bounds: Bounds, depth: int, first: int) -> Scored:
    """Score the slots that their bounds don't rule out of the first `depth`, starting with the `first` lowest."""
    lower, first = bounds.lower, first + depth // 8
    while first < len(slots):
        limit = np.float32(bounds.reach(np.partition(lower, first).item(first)))
        scored = probe.score(weighting, slots[lower <= limit])
        cut = np.float64(probe.cut(scored, depth))
        if cut <= limit:
            return scored
        if cut < np.inf:
            return scored.join(probe.score(weighting, slots[(lower > limit) & (lower <= cut)]))
        first *= 4  # those were left out, or in too few groups
    return probe.score(weighting, slots)


def unreduced_bounds(probe: Probe, weighting: Weighting, selection: Selection) -> list[Floats]:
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
