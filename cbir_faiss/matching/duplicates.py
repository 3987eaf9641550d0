"""Groups of near-identical images, in about n log n time."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import faiss
import numpy as np

from cbir_faiss.ann.projection import training_sample
from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError
from cbir_faiss.models import Ranking
from cbir_faiss.ranking.plan import make_plan
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Floats, Slots, batches

THRESHOLD = 0.06  # by the copies preset; from here, different pictures on one plain backdrop start to pair
DIMENSIONS = 32
NEIGHBORS = 8
BATCH = 4096


def find_duplicates(snapshot: Snapshot, ranking: Ranking, threshold: float | None) -> list[list[str]]:
    """Return groups of ids, the largest picture first. All of a group lie within `threshold` of one member."""
    limit = THRESHOLD if threshold is None else threshold
    if not limit >= 0:
        raise InputError(f"the threshold is a distance of 0 or more, not {limit}.")
    if ranking.preset is None and ranking.weights is None:
        ranking = ranking.model_copy(update={"preset": "copies"})
    weighting = make_plan(snapshot, ranking).weighting
    slots = snapshot.select(ranking.where, weighting.names).slots
    if len(slots) < 2:
        return []

    def within(center: int, others: Slots) -> list[int]:
        [row] = snapshot.read(np.array([center]))
        close: list[int] = others[weighting.mean(weighting.measure(snapshot, row, others)) <= limit].tolist()
        return close

    links: dict[int, set[int]] = defaultdict(set)
    for slot, near in _candidates(_points(snapshot, weighting, slots), slots):
        for other in set(within(slot, near)) - {slot}:
            links[slot].add(other)
            links[other].add(slot)
    groups = (snapshot.records(np.array(group)) for group in _gather(links, within))
    ordered = (sorted(records, key=lambda record: (-record.width * record.height, record.id)) for records in groups)
    return sorted(([record.id for record in records] for records in ordered), key=min)


def _points(snapshot: Snapshot, weighting: Weighting, slots: Slots) -> Floats:
    sample = weighting.points(snapshot.read(training_sample(slots)))
    mean = sample.mean(axis=0)
    _, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
    basis = axes[:, -DIMENSIONS:]
    return np.concatenate([(weighting.points(snapshot.read(some)) - mean) @ basis for some in batches(slots, BATCH)])


def _candidates(points: Floats, slots: Slots) -> Iterator[tuple[int, Slots]]:
    """Yield each slot with a few that may be its copies."""
    # Identical images share a point, or a crowd of them would hide every other neighbor.
    points, first, same = np.unique(points, axis=0, return_index=True, return_inverse=True)
    for position in (first[same] != np.arange(len(slots))).nonzero()[0]:
        yield int(slots[position]), slots[first[same[position : position + 1]]]
    graph = faiss.IndexHNSWFlat(points.shape[1], 16)
    graph.hnsw.efSearch = 32
    graph.add(points)
    for position, near in zip(first, graph.search(points, NEIGHBORS + 1)[1], strict=True):
        yield int(slots[position]), slots[first[near[near >= 0]]]


def _gather(links: dict[int, set[int]], within: Callable[[int, Slots], list[int]]) -> Iterator[list[int]]:
    """Grow a group around each well-linked image. Following links alone would chain unlike images together."""
    taken: set[int] = set()
    for center in sorted(links, key=lambda slot: (-len(links[slot]), slot)):
        group, newest = [], [] if center in taken else [center]
        while newest:
            group += newest
            taken.update(newest)
            reached = set().union(*(links[slot] for slot in newest)) - taken
            newest = within(center, np.array(sorted(reached), np.int64))
        if len(group) > 1:
            yield group
