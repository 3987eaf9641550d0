"""Which pictures of a collection may be copies of each other. The net is wide, as every pair is checked afterwards."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbir_faiss.ann.neighbors import neighbor_pairs
from cbir_faiss.ann.patches import PatchIndex, is_left_handed
from cbir_faiss.descriptors.keypoints import Points
from cbir_faiss.matching.duplicates.sketch import Sketch
from cbir_faiss.matching.geometry import Array
from cbir_faiss.vectors.arrays import batches

SIGNATURE_NEIGHBORS = 4
SIGNATURE_RADIUS = 0.16
POINT_NEIGHBORS = 6
CODES_PER_POINT = 200  # scanned, on average
FEWEST_VOTES = 3
MOST_PARTNERS = 4  # that one picture's votes may propose
BATCH = 256  # pictures


def likely_pairs(sketches: Sequence[Sketch]) -> list[tuple[int, int]]:
    """Return pairs of positions: pictures that are alike as wholes, and those that share keypoints, as crops do."""
    if len(sketches) < 2:
        return []
    signatures = np.array([each.signatures for each in sketches]).swapaxes(0, 1)
    alike = [neighbor_pairs(each, SIGNATURE_NEIGHBORS, SIGNATURE_RADIUS) for each in signatures]
    pairs = np.unique(np.sort(np.concatenate([*alike, *_sharing_points(sketches)])), axis=0)
    return [(first, second) for first, second in pairs.tolist()]


def _sharing_points(sketches: Sequence[Sketch]) -> Iterator[Array]:
    points = np.concatenate([each.points for each in sketches])
    counts = [len(each.points) for each in sketches]
    owners, starts = np.repeat(np.arange(len(sketches)), counts), np.cumsum([0, *counts])
    runs = [np.arange(starts[some[0]], starts[some[-1] + 1]) for some in batches(np.arange(len(sketches)), BATCH)]
    index = PatchIndex.train(points, len(points))
    for run in runs:
        index.add(points[run], run)
    for run in runs:
        _, found = index.search(points[run], POINT_NEIGHBORS, CODES_PER_POINT * len(run))
        own, other = run[(found >= 0).nonzero()[0]], found[found >= 0]
        own, other = own[owners[own] != owners[other]], other[owners[own] != owners[other]]
        yield _agreeing_pairs(points[own], points[other], np.column_stack([owners[own], owners[other]]))


def _agreeing_pairs(own: Points, other: Points, pairs: Array) -> Array:
    """Return the `pairs` of pictures in which several pairs of points agree on one quarter turn, zoom and shift."""
    mirrored = is_left_handed(own) != is_left_handed(other)
    angles = other["angle"].astype(float) - np.where(mirrored, -1, 1) * own["angle"].astype(float)
    quarters = np.rint(angles / (np.pi / 2))
    upright = np.abs(angles - quarters * np.pi / 2) < 0.3
    keys = ((pairs[:, 0] << 28 | pairs[:, 1]) * 2 + mirrored) * 4 + quarters.astype(int) % 4
    order = np.flatnonzero(upright)[np.argsort(keys[upright], kind="stable")]

    keys, pairs, own, other = keys[order], pairs[order], own[order], other[order]
    places, other_places = (each["place"].astype(float) @ [1, 1j] for each in (own, other))
    places = np.where(mirrored[order], places.conj(), places) * 1j ** quarters[order]
    zooms = other["scale"].astype(float) / own["scale"]
    # Each pair of points is checked against the few before and after it, which are of the same two pictures if any are.
    votes = np.ones(len(keys), int)
    for step in range(1, 7):
        a, b = slice(step, None), slice(-step)
        expected = (places[a] - places[b]) * (zooms[a] + zooms[b]) / 2
        agree = np.abs(other_places[a] - other_places[b] - expected) < 0.15 * np.abs(expected)
        agree &= (keys[a] == keys[b]) & (np.abs(zooms[a] - zooms[b]) < 0.3 * zooms[a])
        votes[a] += agree
        votes[b] += agree

    pairs, counts = np.unique(pairs[votes >= FEWEST_VOTES], axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs[:, 0]))]
    best: Array = pairs[np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0]) < MOST_PARTNERS]
    return best
