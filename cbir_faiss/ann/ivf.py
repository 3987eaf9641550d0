"""A large reduced index is split into cells of like images, and a query scans only the nearest cells.

The cells' centers are lifted too, so the same rescaled query picks them, under any weights.
"""

import math
from typing import Any

import faiss
import numpy as np

from cbir_faiss.ann.rescaling import lift
from cbir_faiss.ranking.weighting import Floats

SCANNED_PER_LISTED = 85  # how many images are scanned for each place on the shortlist


def make_index(points: Floats, cells: int, bits: int) -> Any:
    dimensions = points.shape[1]
    means = faiss.Kmeans(dimensions, cells, niter=10, min_points_per_centroid=1)
    means.train(points)
    centers = faiss.IndexFlatIP(2 * dimensions)
    centers.add(lift(means.centroids))
    index = faiss.IndexIVFPQFastScan(centers, centers.d, cells, dimensions, bits, faiss.METRIC_INNER_PRODUCT)
    index.by_residual = False
    return index


def add(index: Any, points: Floats) -> None:
    """FAISS would file a vector by its inner product with the centers. It belongs with the nearest."""
    centers = index.quantizer
    plain = faiss.IndexFlatL2(points.shape[1])
    plain.add(centers.reconstruct_n()[:, ::2])
    evens = np.arange(0, centers.d, 2, dtype=np.int32)
    unlift = faiss.RemapDimensionsTransform(centers.d, plain.d, faiss.swig_ptr(evens))
    nearest_center = faiss.IndexPreTransform(unlift, plain)
    index.quantizer = nearest_center
    try:
        index.add(lift(points))
    finally:
        # Assigning gives the centers back to FAISS, so Python must free what they replace.
        index.quantizer, nearest_center.thisown = centers, True


def parameters(index: Any, weights: Floats, size: int, count: int, selector: Any) -> Any:
    """Return how to search for `size` of the `count` images that `selector` passes, or of all."""
    # Cells are compact under equal weights. The less equal, the more of them hold a query's neighbors.
    evenness = float(weights.sum() ** 2 / (weights @ weights)) / len(weights)
    share = min(size * SCANNED_PER_LISTED / count / evenness, 1)
    selector = selector or faiss.IDSelectorRange(0, index.ntotal)  # to leave out the padding
    return faiss.SearchParametersIVF(nprobe=math.ceil(index.nlist * share), sel=selector)


def freeze(index: Any) -> None:
    """Move the codes to plain lists, padded with slot −1 to whole blocks.

    FAISS can search those straight from a mapped file, whereas it reads its own kind into memory.
    """
    _move(index, faiss.ArrayInvertedLists(index.nlist, index.code_size), index.bbs)


def thaw(index: Any) -> None:
    """Move the codes back to FAISS's own kind of lists, which can grow."""
    packer = index.get_CodePacker()
    packer.thisown = False  # the lists free it
    _move(index, faiss.BlockInvertedLists(index.nlist, packer), 1)


def _move(index: Any, lists: Any, multiple: int) -> None:
    source = index.invlists
    for cell in range(index.nlist):
        if size := source.list_size(cell):
            slots = faiss.rev_swig_ptr(source.get_ids(cell), size)
            slots = slots[slots >= 0]
            slots = np.append(slots, np.full(-len(slots) % multiple, -1))
            lists.add_entries(cell, len(slots), faiss.swig_ptr(slots), source.get_codes(cell))
    lists.thisown = False  # the index frees them
    index.replace_invlists(lists, True)
