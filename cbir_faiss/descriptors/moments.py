"""Invariant color moments of a picture and of its corner signature (Banerjee, Kundu and Maji, 2009)."""

from abc import abstractmethod
from functools import cache, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_faiss.descriptors.base import Descriptor, Metric, Vector
from cbir_faiss.descriptors.corners import THRESHOLD, corner_signature
from cbir_faiss.descriptors.kernels import Floats, Indices, ones
from cbir_faiss.descriptors.picture import Picture, channels, levels

LOG_FLOOR = 1e-3  # φ is 0 for an empty plane, and at least 0.1 for a solid shape


def c1c2c3(rgb: NDArray[np.uint8]) -> Floats:
    """Return atan2(channel, the larger of the other two) for each plane. Black is π/4, like every grey."""
    others = np.maximum(rgb[[1, 0, 0]], rgb[[2, 2, 1]])
    planes: Floats = _angles().take(rgb * np.uint16(256) + others)
    return planes


def first_invariant(planes: Floats) -> list[float]:
    """Return φ = η20 + η02 for each non-negative plane of a stack, or 0 for one that is all zero."""
    _, height, width = planes.shape
    # μ20 needs only the sums of columns, and μ02 those of rows. From there on it takes doubles:
    # in float32, m20 − m10² / m00 would lose a small shape far from the origin.
    columns, rows = ones(height) @ planes, planes @ ones(width)
    return [eta20 + eta02 for eta20, eta02 in zip(_eta(columns), _eta(rows), strict=True)]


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
    def planes(self, picture: Picture) -> Floats:
        """Return the three color planes, with shape (3, height, width)."""

    def describe(self, picture: Picture) -> Vector:
        planes = self.planes(picture)
        corners = picture.shared(_corner_pixels, self.threshold)
        stack = np.empty((6, *planes.shape[1:]), np.float32)
        stack[:3], stack[3:] = planes if picture.mask is None else planes * picture.mask, self.background
        stack.reshape(6, -1)[3:, corners] = planes.reshape(3, -1).take(corners, axis=1)
        features = np.array(first_invariant(stack), np.float32)
        return np.log(np.maximum(features, LOG_FLOOR)) if self.log else features


class MomentsA(Moments):
    """Set A: moments of the c1c2c3 planes, which discount shading."""

    aspect = "color"
    summary = "How colors spread over the picture and its corners, whatever the shading."

    def planes(self, picture: Picture) -> Floats:
        return c1c2c3(picture.shared(channels))


class MomentsB(Moments):
    """Set B: moments of the RGB planes, scaled to [0, 1]."""

    aspect = "color"
    summary = "How red, green and blue spread over the picture and its corners."

    def planes(self, picture: Picture) -> Floats:
        return picture.shared(levels) * np.float32(1 / 255)


def _corner_pixels(picture: Picture, threshold: float) -> Indices:
    return (corner_signature(picture, threshold).ravel() > 0).nonzero()[0]


def _eta(profiles: Floats) -> list[float]:
    """Return the normalized central moment of order 2 of each row."""
    moments = profiles.astype(np.float64) @ _powers(profiles.shape[1])
    return [max(m2 - m1**2 / m0, 0) / m0**2 if m0 else 0.0 for m0, m1, m2 in moments.tolist()]


@cache
def _angles() -> Floats:
    levels = np.arange(256, dtype=np.float32)
    angles: Floats = np.arctan2(levels[:, None], levels)
    angles[0, 0] = np.pi / 4
    return angles.ravel()


@lru_cache(maxsize=256)
def _powers(length: int) -> NDArray[np.float64]:
    """Return x⁰, x¹ and x² as columns."""
    return np.vander(np.arange(length, dtype=np.float64), 3, increasing=True)
