"""A shape histogram for each of a picture's main objects."""

import math
from functools import cache

import numpy as np
from PIL import Image
from pydantic import Field

from cbir_faiss.descriptors.base import Descriptor, Metric, Vector
from cbir_faiss.descriptors.edges import central_gradient, direction_rows
from cbir_faiss.descriptors.kernels import Floats, Reals, spread, unit_sum
from cbir_faiss.descriptors.picture import Picture, intensity
from cbir_faiss.descriptors.planes import Mask
from cbir_faiss.descriptors.radii import Outline, outline, radii_histogram
from cbir_faiss.descriptors.segmentation import main_objects

SIDE = 48  # pixels across the square that every object is scaled to
RADII, RINGS, CELLS, DIRECTIONS = 16, 4, 4, 12
PIECE_SIZE = RADII + (RINGS + CELLS**2) * DIRECTIONS
SOFTNESS = 0.4  # the σ of every kernel, in bins


def cutout(grey: Floats, region: Mask, contour: Outline) -> Floats:
    """Return an object alone, centered on its centroid and brought to one size and brightness."""
    # Raised by a half, so that a black object still has an edge against the zeros around it.
    alone = np.where(region, grey / max(grey[region].mean(), 1) + np.float32(0.5), np.float32(0))
    reach = 1.05 * np.abs(contour.points).max() + 1
    left, top = contour.centroid.real + 0.5 - reach, contour.centroid.imag + 0.5 - reach
    # Only crop can reach past the frame, and only resize takes fractions of a pixel.
    x, y, side = math.floor(left), math.floor(top), math.ceil(2 * reach) + 1
    square = Image.fromarray(alone).crop((x, y, x + side, y + side))
    box = (left - x, top - y, left - x + 2 * reach, top - y + 2 * reach)
    return np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))


def shape_histogram(grey: Floats, region: Mask) -> Vector:
    """Return an object's radii, its edge directions by ring, and its edge directions by cell.

    The first half of the mass doesn't change when the object turns: directions in a ring are taken
    against the radius. The second half tells upright objects apart better.
    """
    contour = outline(region)
    gradient = central_gradient(cutout(grey, region, contour), 2)
    strength = gradient.energy.ravel() ** 0.25  # so that the outline doesn't drown the edges within
    turns = np.arctan2(gradient.y, gradient.x).ravel() / (2 * np.pi)
    widths = np.full(SIDE**2, SOFTNESS / DIRECTIONS)
    bearings, rings, cells = _layout()
    by_ring = unit_sum((rings * strength) @ direction_rows(turns - bearings, widths, DIRECTIONS))
    by_cell = unit_sum((cells * strength) @ direction_rows(turns, widths, DIRECTIONS))
    radii = radii_histogram(contour, RADII, SOFTNESS / RADII)
    return unit_sum(np.concatenate([radii, 3 * by_ring, 4 * by_cell]))


class Objects(Descriptor):
    """The shape histograms of the largest objects, end to end, with zeros in place of missing ones.

    Objects that touch count as one. A picture in which nothing stands out is one object, its frame.
    """

    aspect = "shape"
    summary = "The outlines of the few largest objects."

    working_size: int = Field(192, ge=16, le=1024, description="The picture's long side, in pixels.")
    count: int = Field(4, ge=1, le=16, description="The most objects kept from a picture.")

    @property
    def size(self) -> int:
        return self.count * PIECE_SIZE

    @property
    def metric(self) -> Metric:
        return "best-pair"

    @property
    def pieces(self) -> int:
        return self.count

    def describe(self, picture: Picture) -> Vector:
        histograms = np.zeros((self.count, PIECE_SIZE), np.float32)
        for piece, region in enumerate(main_objects(picture, self.count)):
            histograms[piece] = shape_histogram(picture.shared(intensity), region)
        return histograms.ravel()


@cache
def _layout() -> tuple[Reals, Floats, Floats]:
    """Return each cutout pixel's bearing from the center, in turns, and its share in each ring and cell."""
    steps = (np.arange(SIDE) + 0.5) / SIDE
    offsets = ((2 * steps - 1) + 1j * (2 * steps[:, None] - 1)).ravel()
    rings = spread(np.abs(offsets).clip(max=1), np.full(SIDE**2, SOFTNESS / RINGS), RINGS)
    bands = spread(steps, np.full(SIDE, SOFTNESS / CELLS), CELLS)
    return np.angle(offsets) / (2 * np.pi), rings.T, np.kron(bands, bands).astype(np.float32).T
