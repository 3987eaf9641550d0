"""The index of keypoints, in which a query's points vote for the images that have points like them.

An entry's id is its slot and a tag of the point's handedness, scale and angle. Votes add up only where they agree on
how the picture was mirrored, scaled and turned, which is known as weak geometric consistency.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Self

import faiss
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.ann.interface import Allowed, AnnIndex, Arrays, Faiss
from cbir_faiss.ann.patches import Ids, PatchIndex, is_left_handed, one_handed
from cbir_faiss.descriptors.keypoints import COLORS, LOW_DETAIL, LocalFeatures, Points, orientations
from cbir_faiss.vectors.arrays import Floats, Rows, Slots
from cbir_faiss.vectors.metrics.column import Column

SCALES, ANGLES = 16, 32  # scales are counted in half octaves
TAG_SHAPE = (2, SCALES, ANGLES)
TAGS = math.prod(TAG_SHAPE)

TRAINING_IMAGES = 256
BUDGET = 100_000  # codes that a query scans, however large the index
FEWEST_NEIGHBORS, MOST_NEIGHBORS = 12, 256
LEAST_WEIGHT = 0.15  # of a neighbor that is no closer than the others, as among many copies of one picture
FEWEST_VOTES = 1.0
COLOR_DISTANCE = 8  # the root mean square, in levels, within which a picture with little detail is a candidate


class KeypointIndex(AnnIndex):
    """Pictures with too little detail to get votes are also listed with their colors, which are scanned."""

    def __init__(
        self, column: Column, patches: PatchIndex, rows: int, plain_slots: Slots, plain_colors: NDArray[np.uint8]
    ) -> None:
        self._column, self._patches, self._rows = column, patches, rows
        self._plain_slots, self._plain_colors = plain_slots, plain_colors

    @classmethod
    def train(cls, columns: Sequence[Column], rows: Rows, slots: Slots) -> Self:
        [column] = columns
        some = np.random.default_rng(0).permutation(slots)[:TRAINING_IMAGES]
        sample = np.concatenate([LocalFeatures.from_values(column.of(rows[slot])).points for slot in some])
        patches = PatchIndex.train(sample, len(sample) * len(slots) // len(some))
        return cls(column, patches, 0, np.empty(0, np.int64), np.empty((0, COLORS, COLORS, 3), np.uint8))

    @classmethod
    def restore(cls, columns: Sequence[Column], index: Faiss, arrays: Arrays) -> Self:
        patches = PatchIndex(index, arrays["mean"], arrays["basis"], arrays["sizes"])
        return cls(columns[0], patches, int(arrays["rows"]), arrays["plain_slots"], arrays["plain_colors"])

    def freeze(self) -> tuple[Faiss, Arrays]:
        return self._patches.index, {
            "mean": self._patches.mean,
            "basis": self._patches.basis,
            "sizes": self._patches.sizes,
            "rows": np.array(self._rows),
            "plain_slots": self._plain_slots,
            "plain_colors": self._plain_colors,
        }

    def thaw(self) -> None:
        self._patches.index = faiss.deserialize_index(faiss.serialize_index(self._patches.index))

    def __len__(self) -> int:
        return self._rows

    def add(self, rows: Rows) -> None:
        pictures = [LocalFeatures.from_values(values) for values in self._column.of(rows)]
        self._patches.add(*_entries(pictures, self._rows))
        plain = np.flatnonzero([len(picture.points) < LOW_DETAIL for picture in pictures])
        self._plain_slots = np.concatenate([self._plain_slots, self._rows + plain])
        self._plain_colors = np.concatenate([self._plain_colors, _colors(pictures)[plain]])
        self._rows += len(rows)

    def candidates(self, weights: Mapping[str, float], queries: Rows, size: int, allowed: Allowed) -> Iterable[Slots]:
        plain_slots, plain_colors, allowed_ids = self._plain_slots, self._plain_colors, None
        if allowed.bitmap is not None:
            mask = np.unpackbits(allowed.bitmap, bitorder="little")
            allowed_ids = (mask * np.uint8(255)).repeat(TAGS // 8)
            selected = mask[plain_slots] > 0
            plain_slots, plain_colors = plain_slots[selected], plain_colors[selected]
        found = []
        for query in map(LocalFeatures.from_values, self._column.of(queries)):
            voted = _vote(query, *self._patches.search(query.points, _neighbors(size), BUDGET, allowed_ids))
            found.append(_merge(plain_slots[_alike(query.colors, plain_colors)], voted, size))
        return found


def scan(query: LocalFeatures, pictures: Sequence[LocalFeatures], size: int) -> Slots:
    """Return the positions of up to `size` pictures that may match the query, best first, without an index."""
    points, ids = _entries(pictures, 0)
    distances, nearest = faiss.knn(one_handed(query.points), one_handed(points), _neighbors(size))
    voted = _vote(query, distances, np.append(ids, -1)[nearest])
    return _merge(_alike(query.colors, _colors(pictures)), voted, size)


def _neighbors(size: int) -> int:
    """Each point needs more neighbors when more matches are wanted, as they may all share it."""
    return min(max(size // 4, FEWEST_NEIGHBORS), MOST_NEIGHBORS)


def _entries(pictures: Sequence[LocalFeatures], first_slot: int) -> tuple[Points, Ids]:
    points = np.concatenate([picture.points for picture in pictures])
    slots = np.repeat(first_slot + np.arange(len(pictures)), [len(picture.points) for picture in pictures])
    return points, slots * TAGS + np.ravel_multi_index(_tags(points), TAG_SHAPE)


def _tags(points: Points) -> tuple[Ids, Ids, Ids]:
    scales = (2 * np.log2(points["scale"].astype(np.float32))).astype(np.int64).clip(0, SCALES - 1)
    angles = np.rint(points["angle"].astype(np.float32) * (ANGLES / math.tau)).astype(np.int64) % ANGLES
    return is_left_handed(points).astype(np.int64), scales, angles


def _vote(query: LocalFeatures, distances: Floats, ids: Ids) -> Slots:
    """Return slots by their votes, most first. Each of the query's points has a row of neighbors."""
    found = ids >= 0
    point = found.nonzero()[0]
    slots, tags = np.divmod(ids[found], TAGS)
    hand, scale, angle = np.unravel_index(tags, TAG_SHAPE)
    own_hand, own_scale, own_angle = (each[point] for each in _tags(query.points))
    mirrored = hand != own_hand
    turn, zoom = np.where(mirrored, angle + own_angle, angle - own_angle), scale - own_scale + SCALES
    # A neighbor counts for more the more it stands out from the rest of its row.
    farthest = np.where(found, distances, 0).max(axis=1)[point]
    weights = LEAST_WEIGHT + 1 - (distances[found] + 1e-3) / (farthest + 1e-3)
    # Letters find each other in every picture that has text, so points on a plain background count for little.
    worth = query.worth(query.points["place"])
    weights *= (worth / worth.max(initial=0))[point]
    # Bins are 45° by an octave. Four grids, shifted by half a bin, keep any cluster of votes from being split.
    grid = np.arange(4)[:, None]
    shape = (4, 2, ANGLES // 4, SCALES + 1)
    bins = np.ravel_multi_index((grid, mirrored, (turn + grid % 2 * 2) % ANGLES // 4, (zoom + grid // 2) // 2), shape)
    bins, positions = np.unique(slots * math.prod(shape) + bins, return_inverse=True)
    votes = np.bincount(positions.ravel(), np.tile(weights, 4))
    enough = np.flatnonzero(votes >= FEWEST_VOTES)
    ranked: Slots = bins[enough[np.argsort(-votes[enough], kind="stable")]] // math.prod(shape)
    return ranked


def _colors(pictures: Sequence[LocalFeatures]) -> NDArray[np.uint8]:
    return np.array([picture.colors for picture in pictures])


def _alike(colors: NDArray[np.uint8], others: NDArray[np.uint8]) -> Slots:
    """Return the positions of the `others` that have nearly these colors in some orientation, closest first."""
    turned = np.array(list(orientations(colors)), np.float32).reshape(-1, colors.size)
    distances = faiss.knn(others.reshape(-1, colors.size).astype(np.float32), turned, 1)[0].ravel()
    close = np.flatnonzero(distances <= COLOR_DISTANCE**2 * colors.size)
    return close[np.argsort(distances[close], kind="stable")]


def _merge(alike: Slots, voted: Slots, size: int) -> Slots:
    """Return up to `size` distinct slots, taken from the two lists in turn."""
    in_turn = chain.from_iterable(zip_longest(dict.fromkeys(voted.tolist()), alike.tolist()))
    return np.array([slot for slot in dict.fromkeys(in_turn) if slot is not None][:size], np.int64)
