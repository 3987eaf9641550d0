"""Which bins to add together, so that shorter histograms keep nearly the same L1 distances.

|a + b| ≤ |a| + |b|, so merging can only shrink a distance, and it loses nothing where the differences a and b have one
sign. Bins of like colors mostly rise and fall together, and many others are nearly empty.
"""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.vectors.arrays import Floats, squared_distances

LOSS = 0.006  # about the share of a distance that merging may lose; see benchmarks/constants.py
NEIGHBOR = 10  # a near one, yet seldom a copy
SIMD_BYTES = 64  # rows of whole multiples of this are compared a tenth faster
MOST_BINS = 1024  # a longer histogram is merged in runs of this many, as the time grows with the cube


def merge_bins(histograms: Sequence[Floats], most: int) -> tuple[NDArray[np.intp], float]:
    """Return the merged bin of each bin of some weighted histograms, and the share of a distance that is lost.

    Each of `histograms` has a row for each image of a sample. There are at most `most` merged bins, if that can be.
    """
    differences = _neighbor_differences(np.hstack(histograms)).T.copy()
    stops = np.cumsum([each.shape[1] for each in histograms]).tolist()
    runs = [
        range(start, min(start + MOST_BINS, stop))
        for first, stop in zip([0, *stops], stops, strict=False)
        for start in range(first, stop, MOST_BINS)
    ]
    labels, total, lost = np.arange(len(differences)), float(np.abs(differences).sum()) or 1.0, 0.0
    for done, (loss, kept, merged) in enumerate(heapq.merge(*(_merges(differences, run) for run in runs))):
        left = len(labels) - done
        if left <= most and lost + loss >= LOSS * total and (left < SIMD_BYTES or not left % SIMD_BYTES):
            break
        labels[labels == merged] = kept
        lost += loss
    return np.unique(labels, return_inverse=True)[1], lost / total


def _neighbor_differences(rows: Floats) -> Floats:
    """It is among neighbors that a bound must be tight."""
    roots, rank = np.sqrt(rows), min(NEIGHBOR, len(rows) - 1)
    differences: Floats = rows - rows[squared_distances(roots, roots).argpartition(rank)[:, rank]]
    return differences


def _merges(differences: Floats, bins: range) -> Iterator[tuple[float, int, int]]:
    """Yield what each merge within a run of bins loses, the bin that it keeps, and the bin that it adds to that."""
    sums = differences[bins]
    # About how much of two bins' differences cancels. Without the roots, a few large ones would decide it.
    opposed = np.sqrt(sums.clip(0)) @ np.sqrt((-sums).clip(0)).T
    opposed += opposed.T
    np.fill_diagonal(opposed, np.inf)
    for _ in bins[1:]:
        kept, merged = divmod(int(opposed.argmin()), len(bins))
        apart = np.abs(sums[[kept, merged]]).sum()
        sums[kept] += sums[merged]
        yield float(apart - np.abs(sums[kept]).sum()), bins[kept], bins[merged]
        opposed[kept] = opposed[:, kept] = opposed[kept] + opposed[merged]
        opposed[merged] = opposed[:, merged] = np.inf
