"""Keypoints, which `match` compares by geometry. They have no distance."""

import numpy as np

from cbir_faiss.errors import InputError
from cbir_faiss.vectors.arrays import Doubles, Features, Floats, Rows
from cbir_faiss.vectors.metrics.column import Column


class KeypointColumn(Column):
    """The descriptor has already packed its features into whole numbers, which are stored as they are."""

    metric = "keypoints"
    values_per_number = 1
    ranks = False
    index_kind = "keypoints"

    def pack(self, features: Features) -> Rows:
        return self.vector(features).astype(np.uint16)

    def unpack(self, values: Rows) -> Floats:
        return values.astype(np.float32)

    def distances(self, values: Rows, query: Rows, components: Doubles | None = None) -> Doubles:
        raise InputError(f'"{self.name}" has no distance to rank by. Use match.')
