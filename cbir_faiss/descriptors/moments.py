"""Invariant color moments of a picture and of its corner signature (Banerjee, Kundu and Maji, 2009)."""

from abc import abstractmethod
from functools import cache, lru_cache
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_faiss.descriptors.base import Descriptor, Metric, Vector
from cbir_faiss.descriptors.corners import THRESHOLD, corner_signature
from cbir_faiss.descriptors.picture import Picture

Doubles: TypeAlias = NDArray[np.float64]

LOG_FLOOR = 1e-3  # φ is 0 for an empty plane, and at least about 0.1 for a solid shape


def channels(picture: Picture) -> NDArray[np.uint8]:
    """Return R, G and B as planes, with shape (3, height, width)."""
    return np.ascontiguousarray(picture.rgb.transpose(2, 0, 1))


def c1c2c3(rgb: NDArray[np.uint8]) -> Doubles:
    """Return atan2(channel, the larger of the other two) for each plane. Black is π/4, like every grey."""
    others = np.maximum(rgb[[1, 0, 0]], rgb[[2, 2, 1]])
    planes: Doubles = _angles().take(rgb * np.uint16(256) + others)
    return planes


def first_invariant(planes: Doubles) -> list[float]:
    """Return φ = η20 + η02 for each non-negative plane of a stack, or 0 for one that is all zero."""
    _, height, width = planes.shape
    moments = _powers(height) @ planes @ _powers(width).T
    return [
        max(m20 + m02 - (m10**2 + m01**2) / m00, 0) / m00**2 if m00 else 0.0
        for (m00, m10, m20), (m01, _, _), (m02, _, _) in moments.tolist()
    ]


class Moments(Descriptor):
    """f1..f3 are φ of three color planes, and f4..f6 are φ of the same planes on the corners alone."""

    threshold: float = Field(THRESHOLD, ge=0.5, le=1, description="The least edge membership of a corner.")
    background: Literal[0, 1] = Field(1, description="The value of a plane away from the corners.")
    log: bool = Field(False, description="Take logarithms, which draws dark pictures in from far out.")

    @property
    def size(self) -> int:
        return 6

    @property
    def metric(self) -> Metric:
        return "euclidean"

    @abstractmethod
    def planes(self, picture: Picture) -> Doubles:
        """Return the three color planes, with shape (3, height, width)."""

    def describe(self, picture: Picture) -> Vector:
        planes = self.planes(picture)
        corners = np.flatnonzero(picture.shared(corner_signature, self.threshold) > 0)
        on_corners = np.full(planes.shape, float(self.background))
        on_corners.reshape(3, -1)[:, corners] = planes.reshape(3, -1)[:, corners]
        whole = planes if picture.mask is None else planes * picture.mask
        features = np.array(first_invariant(whole) + first_invariant(on_corners), np.float32)
        return np.log(np.maximum(features, LOG_FLOOR)) if self.log else features


class MomentsA(Moments):
    """Set A: moments of the c1c2c3 planes, which discount shading."""

    def planes(self, picture: Picture) -> Doubles:
        return c1c2c3(picture.shared(channels))


class MomentsB(Moments):
    """Set B: moments of the RGB planes, scaled to [0, 1]."""

    def planes(self, picture: Picture) -> Doubles:
        return np.multiply(picture.shared(channels), 1 / 255, dtype=np.float64)


@cache
def _angles() -> Doubles:
    levels = np.arange(256.0)
    angles: Doubles = np.arctan2(levels[:, None], levels)
    angles[0, 0] = np.pi / 4
    return angles.ravel()


@lru_cache(maxsize=256)
def _powers(length: int) -> Doubles:
    """Return x⁰, x¹ and x² as rows."""
    return np.arange(length, dtype=np.float64) ** np.arange(3)[:, None]
