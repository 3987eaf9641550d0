"""One order for each query, however much of it is asked for, so that pages join up exactly.

An approximate search finds more the deeper it goes, which would shift the hits between two pages. So the order is
built in tiers of fixed depths, and a tier only adds hits that come after those of the tiers before it.
"""

import numpy as np

from cbir_faiss.backends.interface import Selection
from cbir_faiss.ranking.nearest import FIRST_DEPTH, is_approximate, nearest
from cbir_faiss.ranking.probe import Probe, Scored
from cbir_faiss.ranking.weighting import Weighting

DEEPENING = 3


def ranked(probe: Probe, weighting: Weighting, selection: Selection, k: int, farthest: float = np.inf) -> Scored:
    """Return the first `k` hits of the query's order, or fewer once they are past the distance `farthest`."""
    depth = FIRST_DEPTH
    if k <= depth or not is_approximate(probe, weighting, selection, depth):
        return nearest(probe, weighting, selection, k)
    found = best = nearest(probe, weighting, selection, depth)
    while len(found.slots) < k and len(best.slots) == depth and found.distances[-1] <= farthest:
        depth *= DEEPENING
        if not is_approximate(probe, weighting, selection, depth):
            depth = max(depth, k + len(found.slots))  # exact tiers all agree, so one will do
        best = nearest(probe, weighting, selection, depth)
        new = ~np.isin(probe.keys(best.slots), probe.keys(found.slots))
        missed = new & (best.distances < found.distances[-1])
        found = found.join(best.take((new & ~missed).nonzero()[0]))
        if len(best.slots) < depth:  # that was every image: so that none is lost, the few that were missed come last
            found = found.join(best.take(missed.nonzero()[0]))
    return found.take(slice(k))
