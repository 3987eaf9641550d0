"""The FAISS index that finds candidates by histograms and other long descriptors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Self, TypeAlias

import faiss
import numpy as np

from cbir_faiss.ann import ivf
from cbir_faiss.ann.interface import Allowed, AnnIndex, Arrays, Faiss
from cbir_faiss.ann.projection import TRAINING_ROWS, Projection, training_sample
from cbir_faiss.ann.rescaling import lift, rescale
from cbir_faiss.vectors.arrays import Floats, Rows, Slots, batches
from cbir_faiss.vectors.metrics.column import Column

BITS = 4
FEWEST_FOR_IVF = 200_000  # images; below this, scanning all codes is as fast, and misses less
LISTS_PER_ROOT = 2.5  # IVF lists, times the square root of the number of images
ROWS_PER_LIST = 32  # to train on
AT_ONCE = 12  # queries, which FAISS compares with each code as it passes

Found: TypeAlias = tuple[Floats, Slots]


class FastScanIndex(AnnIndex):
    """Four bits for all the lifted terms of a coordinate, so that one table look-up gives its weighted distance."""

    def __init__(self, projection: Projection, index: Faiss) -> None:
        self._projection, self.index = projection, index
        self._is_ivf = hasattr(index, "nlist")
        self._weights = lru_cache(16)(lambda items: projection.weights(dict(items)))

    @classmethod
    def train(cls, columns: Sequence[Column], rows: Rows, slots: Slots) -> Self:
        lists = count_lists(len(slots)) if len(slots) >= FEWEST_FOR_IVF else 0
        return cls.with_lists(columns, rows[:, : max(column.stop for column in columns)].__getitem__, slots, lists)

    @classmethod
    def with_lists(cls, columns: Sequence[Column], read: Callable[[Slots], Rows], slots: Slots, lists: int) -> Self:
        """Do as `train` does, with so many IVF lists, or none. `read` gives the rows of some of the slots."""
        sample = training_sample(slots, max(TRAINING_ROWS, ROWS_PER_LIST * lists))
        projection = Projection.train(columns, read(sample[:TRAINING_ROWS]))
        points = np.concatenate([projection.points(read(some)) for some in batches(sample, TRAINING_ROWS)])
        levels = lift(_levels(points[:TRAINING_ROWS]).T, projection.cosines)
        index = faiss.IndexPQFastScan(levels.shape[1], projection.dimensions, BITS, faiss.METRIC_INNER_PRODUCT)
        by_coordinate = levels.reshape(2**BITS, projection.dimensions, -1).swapaxes(0, 1)
        faiss.copy_array_to_vector(by_coordinate.ravel(), index.pq.centroids)
        index.is_trained = True
        if lists:
            index = ivf.make_index(index, lift(ivf.k_means(points, lists), projection.cosines))
        return cls(projection, index)

    @classmethod
    def restore(cls, columns: Sequence[Column], index: Faiss, arrays: Arrays) -> Self:
        return cls(Projection(columns, arrays), index)

    def freeze(self) -> tuple[Faiss, Arrays]:
        if self._is_ivf:
            ivf.freeze(self.index)
        return self.index, self._projection.arrays

    def thaw(self) -> None:
        if self._is_ivf:
            ivf.thaw(self.index)

    def __len__(self) -> int:
        return int(self.index.ntotal)

    def lifted(self, rows: Rows) -> Floats:
        """Return the vectors that FAISS encodes for the rows."""
        return lift(self._projection.points(rows), self._projection.cosines)

    def add(self, rows: Rows) -> None:
        if self._is_ivf:
            ivf.add(self.index, self.lifted(rows))
        else:
            self.index.add(self.lifted(rows))

    def candidates(self, weights: Mapping[str, float], queries: Rows, size: int, allowed: Allowed) -> Iterator[Slots]:
        rescaled, parameters = self._ask(weights, queries, size, allowed)
        for _, found in _ahead(partial(self.index.search, k=size, params=parameters), rescaled):
            for slots in found:
                yield slots if slots[-1] >= 0 else slots[slots >= 0]

    def nearest_lists(self, weights: Mapping[str, float], query: Rows, size: int, allowed: Allowed) -> Slots:
        """Return the numbers of the IVF lists that `candidates` scans for one query row."""
        rescaled, parameters = self._ask(weights, query[None], size, allowed)
        numbers: Slots = self.index.quantizer.assign(rescaled, parameters.nprobe).ravel()
        return numbers

    def _ask(self, weights: Mapping[str, float], queries: Rows, size: int, allowed: Allowed) -> tuple[Floats, Faiss]:
        """Return the rescaled queries, and the parameters of their search."""
        by_coordinate = self._weights(tuple(weights.items()))
        selector = None if allowed.bitmap is None else faiss.IDSelectorBitmap(allowed.bitmap)
        if self._is_ivf:
            parameters = ivf.parameters(self.index, by_coordinate, size, allowed.size, selector)
        else:
            parameters = selector and faiss.SearchParameters(sel=selector)
        return rescale(self._projection.points(queries), by_coordinate, self._projection.cosines), parameters


def count_lists(images: int) -> int:
    return int(LISTS_PER_ROOT * images**0.5)


def _ahead(search: Callable[[Floats], Found], queries: Floats) -> Iterator[Found]:
    """Yield the results for a few queries at a time. FAISS's threads search on while the caller works on those."""
    if len(queries) <= 2 * AT_ONCE or (threads := faiss.omp_get_max_threads()) == 1:
        yield search(queries)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool:
        yield from pool.map(search, batches(queries, AT_ONCE))


def _levels(points: Floats) -> Floats:
    """Return each coordinate's 16 quantization levels: half-way between quantiles and even spacing."""
    steps, ordered = (np.arange(2**BITS) + 0.5) / 2**BITS, np.sort(points.T, axis=1)
    low, high = ordered[:, len(points) // 1000, None], ordered[:, -1 - len(points) // 1000, None]
    levels: Floats = (ordered[:, (steps * len(points)).astype(int)] + low + steps * (high - low)) / 2
    return levels
