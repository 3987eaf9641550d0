"""IVF lists for large indexes: a query scans only the lists whose centroids are nearest.

The centroids are lifted too, so the same rescaled query picks them, under any weights.
"""

import math

import faiss
import numpy as np

from cbir_faiss.ann.interface import Faiss
from cbir_faiss.vectors.arrays import Floats

SCANNED_PER_CANDIDATE = 200  # see benchmarks/constants.py


def k_means(points: Floats, lists: int) -> Floats:
    """Return a centroid for each list."""
    means = faiss.Kmeans(points.shape[1], lists, niter=10, min_points_per_centroid=1)
    means.train(np.ascontiguousarray(points))
    found: Floats = means.centroids
    return found


def make_index(flat: Faiss, lifted_centroids: Floats) -> Faiss:
    """Return an index with lists, and the codes of an empty flat one, which is kept to hold the centroids."""
    flat.add(lifted_centroids)
    index = faiss.IndexIVFPQFastScan(flat, flat.d, flat.ntotal, flat.pq.M, flat.pq.nbits, faiss.METRIC_INNER_PRODUCT)
    index.pq.centroids = flat.pq.centroids
    index.by_residual, index.is_trained = False, True
    return index


def nearest_centroid(index: Faiss) -> Faiss:
    """Return an index that gives each lifted point its list. Left alone, FAISS would choose by inner product."""
    terms, plain = index.pq.dsub, faiss.IndexFlatL2(index.pq.M)
    plain.add(index.quantizer.reconstruct_n()[:, ::terms])
    firsts = np.arange(0, index.d, terms, dtype=np.int32)
    return faiss.IndexPreTransform(faiss.RemapDimensionsTransform(index.d, plain.d, faiss.swig_ptr(firsts)), plain)


def add(index: Faiss, lifted: Floats) -> None:
    """Add each point to the list of its nearest centroid."""
    centroids, nearest = index.quantizer, nearest_centroid(index)
    index.quantizer = nearest
    try:
        index.add(lifted)
    finally:
        # Assigning hands an object over to FAISS, so Python must take back the one that is replaced.
        index.quantizer, nearest.thisown = centroids, True


def parameters(index: Faiss, weights: Floats, size: int, count: int, selector: Faiss) -> Faiss:
    """Return how to search for `size` of the `count` images that `selector` passes, or of all."""
    # Lists are compact under equal weights. The less equal they are, the more lists hold a query's neighbors.
    evenness = float(weights.sum() ** 2 / (weights @ weights)) / len(weights)
    share = min(size * SCANNED_PER_CANDIDATE / count / evenness, 1)
    selector = selector or faiss.IDSelectorRange(0, 2**63 - 1)  # to leave out the padding
    return faiss.SearchParametersIVF(nprobe=math.ceil(index.nlist * share), sel=selector)


def freeze(index: Faiss) -> None:
    """Move the codes to array lists, padded with slot −1 to whole blocks.

    FAISS searches those straight from a mapped file, whereas it reads block lists into each process's memory.
    """
    _move(index, faiss.ArrayInvertedLists(index.nlist, index.code_size), index.bbs)


def thaw(index: Faiss) -> None:
    """Move the codes back to block lists, which can grow."""
    packer = index.get_CodePacker()
    packer.thisown = False  # the lists free it
    _move(index, faiss.BlockInvertedLists(index.nlist, packer), 1)


def _move(index: Faiss, lists: Faiss, multiple: int) -> None:
    source = index.invlists
    for number in range(index.nlist):
        if size := source.list_size(number):
            slots = faiss.rev_swig_ptr(source.get_ids(number), size)
            slots = slots[slots >= 0]
            slots = np.append(slots, np.full(-len(slots) % multiple, -1))
            lists.add_entries(number, len(slots), faiss.swig_ptr(slots), source.get_codes(number))
    lists.thisown = False  # the index frees them
    index.replace_invlists(lists, True)
