"""Several histograms end to end, compared by the closest pair of them, as for `objects`."""

import numpy as np

from cbir_faiss.errors import InputError
from cbir_faiss.vectors.arrays import Doubles, Floats, Rows
from cbir_faiss.vectors.metrics.column import Column


class BestPair(Column):
    metric = "best-pair"

    def component_weights(self, weights: list[float]) -> Doubles:
        raise InputError(f'"{self.name}" takes one weight, not a list.')

    def distances(self, values: Rows, query: Rows, components: Doubles | None = None) -> Doubles:
        pieces = self.unpack(values).reshape(len(values), self.pieces, 1, self.size // self.pieces)
        wanted = self.unpack(query).reshape(self.pieces, -1)
        apart = np.abs(pieces - wanted[wanted.any(axis=1)]).sum(axis=3, dtype=np.float64) / 2
        return np.asarray(np.where(pieces.any(axis=3), apart, 1).min(axis=(1, 2), initial=1))

    def embed(self, values: Rows) -> Floats:
        """Return the square roots of each image's mean histogram."""
        sums = self.unpack(values).reshape(len(values), self.pieces, self.size // self.pieces).sum(axis=1)
        roots: Floats = np.sqrt(sums / sums.sum(axis=1, keepdims=True).clip(1e-9))
        return roots
