"""What the other layers may ask of a FAISS index."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.vectors.arrays import Doubles, Floats, Rows, Slots
from cbir_faiss.vectors.metrics.column import Column

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Faiss: TypeAlias = Any
"""One of FAISS's own objects, which has no types. None leaves this package."""


class Allowed(NamedTuple):
    """The slots that a search may return."""

    bitmap: NDArray[np.uint8] | None
    """A bit for each slot, lowest first; or None for all of them."""
    size: int


class AnnIndex(ABC):
    """An index of some columns. Rows are added in order of slot, and never while it is searched."""

    @classmethod
    @abstractmethod
    def train(cls, columns: Sequence[Column], rows: Rows, slots: Slots) -> Self:
        """Return an empty index that suits the images at `slots` of `rows`."""

    @classmethod
    @abstractmethod
    def restore(cls, columns: Sequence[Column], index: Faiss, arrays: Arrays) -> Self:
        """Return the index from what `freeze` gave. It is frozen, and may lie in a mapped file."""

    @abstractmethod
    def freeze(self) -> tuple[Faiss, Arrays]:
        """Return what to store. Nothing more can be added until `thaw`."""

    @abstractmethod
    def thaw(self) -> None:
        """Copy whatever is mapped from a file, so that rows can be added."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows that were added."""

    @abstractmethod
    def add(self, rows: Rows) -> None: ...

    def candidates(self, weights: Mapping[str, float], queries: Rows, size: int, allowed: Allowed) -> Iterable[Slots]:
        """Return up to `size` likely neighbors of each query row, best first. Approximate indexes do this."""
        raise NotImplementedError

    def lower_bounds(self, query: Rows, components: Doubles | None, count: int) -> Floats:
        """Return at most the distance of each of the first `count` slots. Exact indexes do this."""
        raise NotImplementedError


def _after_fork() -> None:
    """OpenMP's threads don't survive a fork, and FAISS would wait for them forever."""
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
