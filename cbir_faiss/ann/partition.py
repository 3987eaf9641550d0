"""IVF lists whose points are stored outside FAISS, in a database that can only take inner products."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.ann import groups
from cbir_faiss.ann.interface import Arrays
from cbir_faiss.ann.projection import TRAINING_ROWS, Projection, training_sample
from cbir_faiss.vectors.arrays import Rows, Slots, batches, squared_distances
from cbir_faiss.vectors.metrics.column import Column

CENTROIDS, SCALES = "*centroids", "*scales"  # no descriptor has such a name
LARGEST_HALF = float(np.finfo(np.float16).max)
# Times the square root of the number of images. A folder has fewer lists, as FAISS scans a point far faster.
LISTS_PER_ROOT = 6
SAMPLED_PER_LIST = 24  # images to train on


class Partition:
    """A projection of one group of descriptors, and the k-means centroids that divide its points among lists."""

    def __init__(self, columns: Sequence[Column], arrays: Arrays) -> None:
        """`arrays` is the attribute of that name of a trained partition."""
        self.arrays, self.columns = arrays, columns
        self._projection, self._centroids, self._scales = Projection(columns, arrays), arrays[CENTROIDS], arrays[SCALES]
        self._squared_centroids = np.square(self._centroids)
        self.lists, self.dimensions = len(self._centroids), len(self._scales)

    @classmethod
    def train(cls, columns: Sequence[Column], read: Callable[[Slots], Rows], total: int) -> Self:
        """Return a partition that suits `total` images. `read` gives the rows of some of them, numbered from 0."""
        from cbir_faiss.ann.ivf import k_means  # only here, so that searching a database doesn't load FAISS

        lists = int(LISTS_PER_ROOT * total**0.5) if total >= groups.LARGE else 1  # a small collection is scanned whole
        sample = training_sample(np.arange(total), max(TRAINING_ROWS, SAMPLED_PER_LIST * lists))
        projection = Projection.train(columns, read(sample[:TRAINING_ROWS]))
        points = np.concatenate([projection.with_norms(read(some)) for some in batches(sample, TRAINING_ROWS)])
        centroids = k_means(points[:, : projection.dimensions], lists)
        scales = np.maximum(points.max(axis=0), -points.min(axis=0))
        scales[scales == 0] = 1
        return cls(columns, {**projection.arrays, CENTROIDS: centroids, SCALES: scales})

    def assign(self, rows: Rows) -> tuple[NDArray[np.intp], NDArray[np.float16]]:
        """Return each row's list, and the point to store for it, scaled to fit half precision."""
        points = self._projection.with_norms(rows)
        lists = squared_distances(points[:, : self._projection.dimensions], self._centroids).argmin(axis=1)
        return lists, (points / self._scales).clip(-LARGEST_HALF, LARGEST_HALF).astype(np.float16)

    def query(self, weights: Mapping[str, float], row: Rows) -> NDArray[np.float16]:
        """Return the vector whose inner product with a stored point is larger the closer that point is to `row`."""
        vector = self._projection.against_norms(weights, row[None])[0] * self._scales.astype(np.float64)
        scaled: NDArray[np.float16] = (vector / np.abs(vector).max()).astype(np.float16)
        return scaled

    def nearest_lists(self, weights: Mapping[str, float], row: Rows) -> NDArray[np.intp]:
        """Return all the lists, in order of their centroids' weighted distance from `row`."""
        point, by_coordinate = self._projection.points(row[None])[0], self._projection.weights(weights)
        distances = self._squared_centroids @ by_coordinate - self._centroids @ (2 * by_coordinate * point)
        return np.argsort(distances, kind="stable")
