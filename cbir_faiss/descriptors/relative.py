"""Histograms of how a picture differs from a typical photo.

In a plain histogram the bins that every photo fills decide the distance, and bland pictures are
near everything. Here a bin is high where the picture has more than is usual, and low where it has less.
"""

import json
from abc import abstractmethod
from functools import cache
from pathlib import Path

import numpy as np

from cbir_faiss.descriptors.base import Histogram, Vector
from cbir_faiss.descriptors.kernels import Floats, Reals, unit_sum
from cbir_faiss.descriptors.picture import Picture

TYPICAL_FILE = Path(__file__).with_name("typical.json")
HEADROOM = 2.5  # a bin is empty at this many of the picture's mean deviations below typical


class RelativeHistogram(Histogram):
    """A histogram whose bins are standardized by the means and scales in `typical.json`."""

    @abstractmethod
    def counts(self, picture: Picture) -> Reals:
        """Return `size` non-negative counts, in any shape and at any scale."""

    def shares(self, picture: Picture) -> Floats:
        """Return the plain histogram, of square roots so that one large even area doesn't swamp it."""
        return unit_sum(np.sqrt(self.counts(picture)))

    def describe(self, picture: Picture) -> Vector:
        mean, scale = _typical(type(self))
        deviations = (self.shares(picture) - mean) / scale
        floor = HEADROOM * np.abs(deviations).sum() / len(deviations)
        return unit_sum(np.maximum(deviations + floor, 0))


@cache
def _typical(kind: type) -> Floats:
    """Return the means and scales of the built-in class that `kind` is or derives from."""
    tables = _tables()
    table = next(tables[base.__name__] for base in reversed(kind.__mro__) if base.__name__ in tables)
    return np.array([table["mean"], table["scale"]], np.float32)


@cache
def _tables() -> dict[str, dict[str, list[float]]]:
    return dict(json.loads(TYPICAL_FILE.read_bytes()))
