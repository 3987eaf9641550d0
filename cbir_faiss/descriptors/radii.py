"""Centroid radii: an object's contour in polar form (Sushmera and Muneeswaran, section 3.2.1.2)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_faiss.descriptors.base import Descriptor, Histogram, Metric, Vector
from cbir_faiss.descriptors.kernels import Reals, spread, unit_sum
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.planes import Mask
from cbir_faiss.descriptors.segmentation import main_objects


class Outline(NamedTuple):
    """A closed contour. Points are complex, x + iy, so their modulus and argument are the polar form."""

    centroid: complex
    points: NDArray[np.complex128]
    """Relative to the centroid. The last repeats the first."""


def outline(region: Mask) -> Outline:
    """Return the outer contour of a connected region."""
    from skimage.measure import find_contours

    y, x = np.nonzero(region)
    centroid = complex(x.mean(), y.mean())
    tight = np.pad(region[y.min() : y.max() + 1, x.min() : x.max() + 1], 1)
    rows, columns = max(find_contours(tight, 0.5, fully_connected="high"), key=len)[:-1].T
    points = (columns + x.min() - 1) + 1j * (rows + y.min() - 1) - centroid
    # A staircase is longer than the slope that it draws, so unsmoothed lengths would change with rotation.
    for _ in range(2):
        points = (np.roll(points, 1) + 2 * points + np.roll(points, -1)) / 4
    return Outline(centroid, np.append(points, points[0]))


def main_outline(picture: Picture) -> Outline:
    """Return the outline of the largest object, or of the whole frame if nothing stands out."""
    return outline(main_objects(picture, 1)[0])


def radii_histogram(contour: Outline, bins: int, width: float | None) -> Vector:
    """Return the share of the contour's length at each radius, from 0 to the largest."""
    radii = np.abs(contour.points[1:] + contour.points[:-1])
    widths = None if width is None else np.full(len(radii), width)
    return unit_sum(np.abs(np.diff(contour.points)) @ spread(radii / radii.max(), widths, bins))


def ray_lengths(contour: Outline, rays: int) -> Reals:
    """Return how far each ray, clockwise from the x axis, runs to its last crossing: 0 if it has none."""
    turned = contour.points * np.exp(-2j * np.pi * np.arange(rays) / rays)[:, None]  # each ray onto the x axis
    start, end = turned[:, :-1], turned[:, 1:]
    crosses = (start.imag > 0) != (end.imag > 0)
    share = np.divide(start.imag, start.imag - end.imag, out=np.zeros(start.shape), where=crosses)
    lengths: Reals = (start + share * (end - start)).real.max(axis=1, where=crosses, initial=0)
    return lengths


class KdehRadii(Histogram):
    """The histogram of the main object's radii, which doesn't change with position, scale or rotation.

    A picture in which nothing stands out counts as one object, the shape of its frame.
    """

    aspect = "shape"
    summary = "The main object's outline, however it is turned."

    bins: int = Field(20, ge=2, le=256, description="Bins from the centroid to the largest radius.")
    width: float = Field(0.025, gt=0, le=1, description="The kernel's σ, as a share of the largest radius.")
    kernel: bool = Field(True, description="False gives the traditional histogram.")

    @property
    def size(self) -> int:
        return self.bins

    def describe(self, picture: Picture) -> Vector:
        return radii_histogram(picture.shared(main_outline), self.bins, self.width if self.kernel else None)


class KdehRays(Descriptor):
    """The paper's signature: the main object's radii along fixed rays, divided by the largest of them.

    It doesn't change with position or scale. A picture in which nothing stands out gives its frame's.
    """

    aspect = "shape"
    summary = "The main object's outline, as it stands."

    rays: int = Field(8, ge=3, le=360, description="Rays, clockwise from the x axis.")

    @property
    def size(self) -> int:
        return self.rays

    @property
    def metric(self) -> Metric:
        return "euclidean"

    def describe(self, picture: Picture) -> Vector:
        lengths = ray_lengths(picture.shared(main_outline), self.rays)
        signature: Vector = (lengths / (lengths.max() or 1)).astype(np.float32)
        return signature
