"""What every metric provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.errors import InputError
from cbir_faiss.vectors.arrays import Doubles, Features, Floats, Rows

IndexKind: TypeAlias = Literal["fast-scan", "flat", "keypoints"]

LARGEST = 1e12  # squares must stay within float32


class Column(ABC):
    """Where one descriptor lies in a row, and how its vectors are stored and compared.

    Unless a metric says otherwise, a vector is stored as float32, in two uint16 values for each number.
    """

    metric: ClassVar[str]
    values_per_number: ClassVar[int] = 2

    ranks: ClassVar[bool] = True
    """Whether a search can weight the descriptor."""
    index_kind: IndexKind | None = None
    """Which kind of FAISS index holds the descriptor. With none, it is scanned."""
    whitening: ClassVar[float] = 0
    """For PCA: each axis is divided by this power of its variance."""

    def __init__(self, name: str, start: int, size: int, pieces: int = 1) -> None:
        self.name, self.size, self.pieces = name, size, pieces
        self.start, self.stop = start, start + self.values_per_number * size

    def of(self, rows: Rows) -> Rows:
        """Return this column's values of whole rows."""
        return rows[..., self.start : self.stop]

    def vector(self, features: Features) -> NDArray[np.floating]:
        """Return this descriptor's vector from a caller's features, once its shape is checked."""
        try:
            vector = np.asarray(features[self.name])
        except KeyError:
            raise InputError(f'the features have no "{self.name}".') from None
        except ValueError:
            vector = np.array(None)
        if vector.shape != (self.size,) or vector.dtype.kind not in "fiub":
            raise InputError(f'"{self.name}" takes {self.size} numbers, not {vector.dtype} with shape {vector.shape}.')
        return vector

    def pack(self, features: Features) -> Rows:
        """Return the values that store this descriptor's vector."""
        vector = self.vector(features)
        if not np.abs(vector).max() <= np.float64(LARGEST):
            raise InputError(f'"{self.name}" has a number that is NaN, infinite or beyond ±{LARGEST:g}.')
        return self.normalized(vector).astype(np.float32).view(np.uint16)

    def normalized(self, vector: NDArray[np.floating]) -> NDArray[np.floating]:
        return vector

    def unpack(self, values: Rows) -> Floats:
        """Return the vectors that this column's values store."""
        return np.ascontiguousarray(values).view(np.float32)

    def component_weights(self, weights: list[float]) -> Doubles:
        """Check a query's weights for the components of this descriptor."""
        if len(weights) != self.size:
            raise InputError(f'"{self.name}" has {self.size} components, but {len(weights)} weights were given.')
        return np.array(weights)

    @abstractmethod
    def distances(self, values: Rows, query: Rows, components: Doubles | None = None) -> Doubles:
        """Return the distance between each row of `values` and the query's values."""

    def embed(self, values: Rows) -> Floats:
        """Return the vectors in a space where Euclidean distance follows this metric."""
        return self.unpack(values)

    def embedded_weight(self, share: float) -> float:
        """Return the weight of squared distances between embedded vectors, for this share of a distance."""
        return share / 2

    @property
    def reduced_size(self) -> int:
        """How many coordinates PCA should keep."""
        return max(self.size // 3, 32)
