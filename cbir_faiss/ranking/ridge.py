"""Relevance feedback that learns from the marks, by kernel ridge regression."""

import numpy as np

from cbir_faiss.backends.interface import Selection
from cbir_faiss.ranking.nearest import around
from cbir_faiss.ranking.probe import Probe
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Doubles, Floats, Slots, squared_distances

POOL = 600  # images to score, shared among the query and the relevant images
FEWEST_EACH = 16
MOST_SURVIVORS = 5000  # the most images of a shortlist that are scored
WIDTH = 0.6  # of the pool's typical squared distance from the query
RIDGE = 0.03
IRRELEVANT = -0.1  # close to an unmarked image's 0. At −1, images far from all marks would win.


def pool(
    probe: Probe,
    weighting: Weighting,
    selection: Selection,
    relevant: Slots,
    irrelevant: Slots,
    exact: bool,
) -> Slots:
    """Return the marked images, and images from around the query and every relevant one."""
    if selection.count <= POOL:
        return probe.others(selection.slots)
    examples = np.concatenate([probe.row[None], probe.snapshot.read(relevant)])
    near = around(probe, weighting, selection, examples, max(POOL // len(examples), FEWEST_EACH), exact)
    marked = np.concatenate([relevant, irrelevant])
    return np.union1d(near, probe.others(marked[selection.holds(marked)]))


def relevance(points: Floats, relevant: Floats, irrelevant: Floats) -> Doubles:
    """Return each point's score: near 1 beside the query or a relevant point, and below 0 beside another mark.

    The query lies at the origin.
    """
    marked = np.concatenate([np.zeros_like(points[:1]), relevant, irrelevant])
    targets = np.repeat([1.0, IRRELEVANT], [1 + len(relevant), len(irrelevant)])
    to_marks = squared_distances(points, marked)
    among_marks, from_query = squared_distances(marked, marked), np.sort(to_marks[:, 0])
    # With few dimensions, as for moments, the marks lie far closer together than the pool does.
    span = max(among_marks[0].max(), from_query[:20][-1])
    width = float(min(WIDTH * from_query[len(from_query) // 2], span)) or 1.0
    kernel = np.exp(among_marks / -width, dtype=np.float64)
    strengths = np.linalg.solve(kernel + RIDGE * np.eye(len(marked)), targets)
    scores: Doubles = np.exp(to_marks / -width) @ strengths
    return scores
