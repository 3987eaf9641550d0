"""What a descriptor is."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from cbir_faiss.descriptors.picture import Picture

Vector: TypeAlias = NDArray[np.float32]
Metric: TypeAlias = Literal["intersection", "euclidean", "cosine", "best-pair", "keypoints"]

Aspect: TypeAlias = Literal["color", "texture", "shape", "meaning"]

WORKING_SIZE = 96


class Descriptor(BaseModel):
    """A way to turn a picture into a vector. Its fields are its options, which an index stores."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    version: ClassVar[int] = 1
    """Raise it whenever the same pixels and options would give another vector."""

    batch: ClassVar[int] = 1
    """The fewest pictures that `describe_many` should get at once, where there are so many."""

    aspect: ClassVar[Aspect | None] = None
    summary: ClassVar[str] = ""
    """What it measures, in a sentence for people who search."""

    palette_weight: ClassVar[float] = 0
    """Its default weight in a search by palette. With 0, a palette doesn't determine it."""

    working_size: int = Field(WORKING_SIZE, ge=16, le=1024, description="The picture's long side, in pixels.")

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of the vector."""

    @property
    @abstractmethod
    def metric(self) -> Metric:
        """How two vectors are compared."""

    @property
    def pieces(self) -> int:
        """For `best-pair`: how many equal-length histograms lie end to end. Unused ones are all zero."""
        return 1

    def pinned(self) -> Self:
        """Return the descriptor with every option that could drift, such as a model's revision, fixed."""
        return self

    @abstractmethod
    def describe(self, picture: Picture) -> Vector:
        """Return a finite vector of `size` numbers."""

    def describe_many(self, pictures: Sequence[Picture]) -> Sequence[Vector]:
        """Return a vector for each picture. Override it where a batch is cheaper."""
        return [self.describe(picture) for picture in pictures]

    def describe_text(self, text: str) -> Vector:
        """Return the vector of a picture that the words describe, for a descriptor that can."""
        raise NotImplementedError


class Histogram(Descriptor):
    """A descriptor whose vector is non-negative and sums to 1."""

    @property
    def metric(self) -> Metric:
        return "intersection"
