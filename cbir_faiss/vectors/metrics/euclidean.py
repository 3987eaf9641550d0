"""Euclidean distance, as for moments."""

from functools import cached_property

import numpy as np

from cbir_faiss.vectors.arrays import Doubles, Rows
from cbir_faiss.vectors.metrics.column import Column, IndexKind

LONGEST_FLAT = 32  # longer vectors are reduced


class Euclidean(Column):
    metric = "euclidean"

    @cached_property
    def index_kind(self) -> IndexKind:  # type: ignore[override]
        return "flat" if self.size <= LONGEST_FLAT else "fast-scan"

    def distances(self, values: Rows, query: Rows, components: Doubles | None = None) -> Doubles:
        return np.sqrt(sum_of_squares(self, values, query, components))

    def embedded_weight(self, share: float) -> float:
        return share**2


def sum_of_squares(column: Column, values: Rows, query: Rows, components: Doubles | None) -> Doubles:
    differences = np.subtract(column.unpack(values), column.unpack(query), dtype=np.float64)
    weights = np.ones(column.size) if components is None else components
    sums: Doubles = np.vecdot(np.square(differences, out=differences), weights)
    return sums
