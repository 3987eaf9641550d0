"""1 − cosine, as for embeddings. Vectors are stored at length 1."""

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.errors import InputError
from cbir_faiss.vectors.arrays import Doubles, Rows
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.euclidean import sum_of_squares


class Cosine(Column):
    metric = "cosine"
    index_kind = "fast-scan"

    def normalized(self, vector: NDArray[np.floating]) -> NDArray[np.floating]:
        length = np.linalg.norm(vector.astype(np.float64))
        if not length:
            raise InputError(f'"{self.name}" is all zero, so it has no direction for cosine distance.')
        return vector / length if abs(length - 1) > 1e-6 else vector  # a stored vector packs to itself

    def distances(self, values: Rows, query: Rows, components: Doubles | None = None) -> Doubles:
        # Between unit vectors, half the squared distance is 1 − cosine.
        return sum_of_squares(self, values, query, components) / 2
