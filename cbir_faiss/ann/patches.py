"""Approximate neighbors among millions of keypoints' patches: an inverted multi-index of 4-bit codes."""

import math
from typing import Self

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned
from numpy.typing import NDArray

from cbir_faiss.ann.interface import Faiss
from cbir_faiss.ann.projection import principal_axes
from cbir_faiss.descriptors.keypoints import DIMENSIONS, FREQUENCIES, MIRROR, Points
from cbir_faiss.vectors.arrays import Floats, Mask

Ids = NDArray[np.int64]

HANDEDNESS = FREQUENCIES.index((1, 1))  # this number of a patch's vector changes sign in a mirror
REDUCED = 16
WHITENING = 0.3  # each principal axis is divided by this power of its variance
POINTS_PER_LIST = 16
MOST_BITS = 9  # of each half's quantizer. More IVF lists would be slow to open.
TRAINING_POINTS = 32_768
PROBES = 3


class PatchIndex:
    """Patches are centered on `mean`, reduced by `basis` and scaled to unit length. `sizes` are the IVF lists'."""

    def __init__(self, index: Faiss, mean: Floats, basis: Floats, sizes: NDArray[np.int32]) -> None:
        self.index, self.mean, self.basis, self.sizes = index, mean, basis, sizes

    @classmethod
    def train(cls, sample: Points, total: int) -> Self:
        """Return an empty index for about `total` points that are like the `sample`."""
        random = np.random.default_rng(0)
        patches = one_handed(sample[random.permutation(len(sample))[:TRAINING_POINTS]])
        filler = random.normal(0, 32, (max(1024 - len(patches), 0), DIMENSIONS))  # a collection may be all blank
        patches = np.concatenate([patches, filler], dtype=np.float32)
        mean, variances, axes = principal_axes(patches)
        axes = (axes * (np.abs(variances) + 1) ** -WHITENING)[:, -REDUCED:]
        # The axes are dealt to the two halves in turn, and rotated within each, so that all vary about equally.
        rotation, _ = np.linalg.qr(random.normal(size=(REDUCED // 2, REDUCED // 2)))
        basis = np.hstack([axes[:, ::2] @ rotation, axes[:, 1::2] @ rotation], dtype=np.float32)

        bits = min(max(round(math.log2(total / POINTS_PER_LIST + 1) / 2), 2), MOST_BITS)
        index = faiss.index_factory(REDUCED, f"IMI2x{bits},SQ4")
        index.by_residual = False
        clustering = faiss.downcast_index(index.quantizer).pq.cp
        clustering.niter, clustering.min_points_per_centroid, clustering.max_points_per_centroid = 8, 1, 64
        trained = cls(index, mean, basis, np.zeros(index.nlist, np.int32))
        index.train(trained._reduced(patches))
        return trained

    def add(self, points: Points, ids: Ids) -> None:
        vectors = self._reduced(one_handed(points))
        lists = self._lists(vectors)
        add_preassigned(self.index, vectors, lists, ids)
        self.sizes += np.bincount(lists, minlength=len(self.sizes))

    def search(
        self, points: Points, neighbors: int, budget: int, allowed: NDArray[np.uint8] | None = None
    ) -> tuple[Floats, Ids]:
        """Return the squared distances and ids of each point's neighbors, padded with id −1.

        About `budget` codes are scanned in all. The commonest patches, which cost the most and tell the least, get
        no neighbors where they would exceed it. `allowed` has a bit for each id, lowest first.
        """
        vectors = self._reduced(one_handed(points))
        costs = PROBES * self.sizes[self._lists(vectors)]
        order = np.argsort(costs, kind="stable")
        asked = order[costs[order].cumsum() - costs[order] <= budget]
        selector = None if allowed is None else faiss.IDSelectorBitmap(allowed)
        parameters = faiss.SearchParametersIVF(nprobe=PROBES, sel=selector)
        distances, ids = np.zeros((len(points), neighbors), np.float32), np.full((len(points), neighbors), -1)
        distances[asked], ids[asked] = self.index.search(vectors[asked], neighbors, params=parameters)
        return distances, ids

    def _lists(self, vectors: Floats) -> Ids:
        lists: Ids = self.index.quantizer.assign(vectors, 1).ravel()
        return lists

    def _reduced(self, patches: Floats) -> Floats:
        vectors: Floats = (patches - self.mean) @ self.basis
        faiss.normalize_L2(vectors)
        return vectors


def is_left_handed(points: Points) -> Mask:
    """Return for each point a bit that mirroring the picture flips."""
    left: Mask = points["patch"][:, HANDEDNESS] < 0
    return left


def one_handed(points: Points) -> Floats:
    """Return the points' patches, with the left-handed ones mirrored, so that one search also finds mirror images."""
    patches = points["patch"]
    return np.where(is_left_handed(points)[:, None], patches * MIRROR, patches).astype(np.float32)
