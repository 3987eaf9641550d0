"""Groups of near-identical images, in about n log n time."""

import faiss
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cbir_faiss.errors import InputError
from cbir_faiss.models import Ranking
from cbir_faiss.search.collection import Collection, Slots, batches
from cbir_faiss.search.plan import make_plan
from cbir_faiss.search.projection import training_sample
from cbir_faiss.search.weighting import Floats, Weighting

THRESHOLD = 0.05
DIMENSIONS = 32
NEIGHBORS = 8
BATCH = 4096


def find_duplicates(collection: Collection, ranking: Ranking, threshold: float | None) -> list[list[str]]:
    """Return groups of ids, joined by true distances of at most `threshold`. The largest picture leads each."""
    threshold = THRESHOLD if threshold is None else threshold
    if not threshold >= 0:
        raise InputError(f"the threshold is a distance of 0 or more, not {threshold}.")
    if ranking.preset is None and ranking.weights is None:
        ranking = ranking.model_copy(update={"preset": "copies"})
    weighting = make_plan(collection, ranking).weighting
    slots = collection.select(ranking.where, weighting.names).slots
    if len(slots) < 2:
        return []
    # Identical images share a point, or a crowd of them would hide every other neighbor.
    points, first, same = np.unique(
        _points(collection, weighting, slots), axis=0, return_index=True, return_inverse=True
    )
    pairs = [(position, twin) for position, twin in enumerate(first[same].tolist()) if position != twin]
    graph = faiss.IndexHNSWFlat(points.shape[1], 16)
    graph.hnsw.efSearch = 32
    graph.add(points)
    _, found = graph.search(points, NEIGHBORS + 1)
    links = []
    for position, near in zip(first.tolist(), found, strict=True):
        others = first[near[near >= 0]]
        [row] = collection.read(slots[position : position + 1])
        close = weighting.mean(weighting.measure(collection, row, slots[others])) <= threshold
        links += [(position, other) for other in others[close].tolist() if other != position]
    if not (links := links + pairs):
        return []
    matrix = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(slots),) * 2)
    _, group_of = connected_components(matrix, directed=False)
    members = (np.bincount(group_of)[group_of] > 1).nonzero()[0]
    labels = zip(collection.labels(slots[members]), group_of[members].tolist(), strict=True)
    groups: dict[int, list[str]] = {}
    for label, group in sorted(labels, key=lambda pair: (-pair[0].width * pair[0].height, pair[0].id)):
        groups.setdefault(group, []).append(label.id)
    return sorted(groups.values(), key=min)


def _points(collection: Collection, weighting: Weighting, slots: Slots) -> Floats:
    sample = weighting.points(collection.read(training_sample(slots)))
    mean = sample.mean(axis=0)
    _, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
    basis = axes[:, -DIMENSIONS:]
    return np.concatenate([(weighting.points(collection.read(some)) - mean) @ basis for some in batches(slots, BATCH)])
