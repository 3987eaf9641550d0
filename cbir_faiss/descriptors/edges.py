"""The kernel histogram of edge orientations, under each of the KDEH paper's six operators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

import numpy as np
from pydantic import Field

from cbir_faiss.descriptors.base import Histogram, Vector
from cbir_faiss.descriptors.kernels import Floats, Indices, KernelTable, Reals, ones, spread, unit_sum
from cbir_faiss.descriptors.picture import Picture, intensity
from cbir_faiss.descriptors.planes import Mask, padded, smoothed

Operator: TypeAlias = Literal["sobel", "prewitt", "roberts", "canny", "laplacian", "zero-crossing"]

LEAST_SLOPE = 0.25  # levels a pixel; anything less is rounding
# Kernels are looked up, by direction to half a degree and by slope to a quarter of an octave.
ANGLES = 720
OCTAVE_STEPS = 4
OCTAVES = 11  # no slope reaches 512


@dataclass
class Gradient:
    """Slopes to the right and downward, in levels a pixel."""

    x: Floats
    y: Floats
    noise: float
    """The standard deviation of either slope under pixel noise of 1."""

    @cached_property
    def energy(self) -> Floats:
        """The squared magnitude."""
        return self.x * self.x + self.y * self.y


def central_gradient(grey: Floats, middle: int) -> Gradient:
    """Return central differences, averaged across by the weights (1, `middle`, 1)."""
    wider = padded(grey, 1) * np.float32(1 / (2 * (2 + middle)))
    flat, stride = wider.ravel(), wider.shape[1]
    slopes = np.empty((2, len(grey), stride), np.float32)
    for slope, along, across in zip(slopes, (1, stride), (stride, 1), strict=True):
        steps = flat[2 * along :] - flat[: -2 * along]  # flattened, so that each pass is one tight loop
        np.add(steps[: -2 * across] + steps[2 * across :], middle * steps[across:-across], out=slope.ravel()[:-2])
    x, y = np.ascontiguousarray(slopes[..., :-2])
    return Gradient(x, y, (2 * (2 + middle**2)) ** 0.5 / (2 * (2 + middle)))


def strong(energy: Floats) -> Mask:
    """Return where a squared response is above its mean, so that contrast doesn't change the choice."""
    above: Mask = energy > energy.sum() / energy.size
    return above


def sobel(grey: Floats) -> tuple[Gradient, Mask]:
    """Pick the pixels where Sobel's gradient is strong."""
    gradient = central_gradient(grey, 2)
    return gradient, strong(gradient.energy)


def prewitt(grey: Floats) -> tuple[Gradient, Mask]:
    """Pick the pixels where Prewitt's gradient is strong."""
    gradient = central_gradient(grey, 1)
    return gradient, strong(gradient.energy)


def roberts(grey: Floats) -> tuple[Gradient, Mask]:
    """Pick the pixels where Roberts's cross is strong, and turn its diagonals back to x and y."""
    wider = padded(grey, 1)[1:, 1:] * np.float32(0.5)
    falling, rising = wider[1:, 1:] - wider[:-1, :-1], wider[:-1, 1:] - wider[1:, :-1]
    gradient = Gradient(falling + rising, falling - rising, 1.0)
    return gradient, strong(gradient.energy)


def canny(grey: Floats) -> tuple[Gradient, Mask]:
    """Pick Canny's thin edges, with hysteresis thresholds that follow the picture's contrast."""
    from skimage.feature import canny as thin_edges

    gradient = central_gradient(grey, 2)
    high = 4 * float(np.sqrt(gradient.energy.mean()))  # half the typical slope, which scikit-image scales by 8
    return gradient, thin_edges(grey, 1.0, high / 2, high, mode="nearest")


def laplacian(grey: Floats) -> tuple[Gradient, Mask]:
    """Pick the pixels where the Laplacian is strong."""
    return central_gradient(grey, 2), strong(_curvature(padded(grey, 1)) ** 2)


def zero_crossing(grey: Floats) -> tuple[Gradient, Mask]:
    """Pick the strong slopes where the Laplacian of Gaussian has a neighbor of the other sign."""
    gradient = central_gradient(grey, 2)
    signs = padded(_curvature(smoothed(grey, 2, margin=1)), 1) > 0
    crossing = (signs[1:-1, 2:] != signs[1:-1, :-2]) | (signs[2:, 1:-1] != signs[:-2, 1:-1])
    return gradient, crossing & strong(gradient.energy)


OPERATORS: dict[Operator, Callable[[Floats], tuple[Gradient, Mask]]] = {
    "sobel": sobel,
    "prewitt": prewitt,
    "roberts": roberts,
    "canny": canny,
    "laplacian": laplacian,
    "zero-crossing": zero_crossing,
}


class KdehEdge(Histogram):
    """The directions of the gradient at edge pixels, clockwise from the x axis, over a whole turn.

    A picture without edges has no direction to prefer, and gives the uniform histogram.
    """

    aspect = "shape"
    summary = "The directions in which edges run."

    operator: Operator = Field("sobel", description="What picks the edge pixels.")
    bins: int = Field(36, ge=2, le=180, description="Bins in a whole turn.")
    sigma: float = Field(4.0, gt=0, le=64, description="Sensor noise, in levels of 255.")
    kernel: bool = Field(True, description="False gives the traditional histogram.")

    @property
    def size(self) -> int:
        return self.bins

    def describe(self, picture: Picture) -> Vector:
        gradient, picked = OPERATORS[self.operator](picture.shared(intensity))
        picked &= gradient.energy >= LEAST_SLOPE**2
        pixels = np.flatnonzero(picked if picture.mask is None else picked & picture.mask)
        turns = np.arctan2(gradient.y.take(pixels), gradient.x.take(pixels)) / (2 * np.pi)
        if self.kernel:
            octaves = np.log2(gradient.energy.take(pixels) / LEAST_SLOPE**2) / 2
            angles = np.rint(turns * ANGLES) + ANGLES // 2
            angles[angles == ANGLES] = 0  # half a turn either way is one direction
            keys = np.rint(octaves * OCTAVE_STEPS) * ANGLES + angles
            rows = _kernels(self.bins, self.sigma * gradient.noise).rows(keys.astype(np.intp))
        else:
            rows = direction_rows(turns, None, self.bins)
        return unit_sum(ones(len(rows)) @ rows)


def direction_rows(turns: Reals, widths: Reals | None, bins: int) -> Floats:
    """Spread directions over bins whose first is centered on 0, so that level edges aren't split in two."""
    return spread((turns + 0.5 / bins) % 1, widths, bins, wrap=True)


@lru_cache(maxsize=8)
def _kernels(bins: int, noise: float) -> KernelTable:
    """Return the kernels by slope and direction. Their width, in radians, is noise / slope."""

    def compute(keys: Indices) -> Floats:
        steps, angles = np.divmod(keys, ANGLES)
        slopes = LEAST_SLOPE * 2 ** (steps / OCTAVE_STEPS)
        return direction_rows(angles / ANGLES - 0.5, noise / slopes / (2 * np.pi), bins)

    return KernelTable(OCTAVES * OCTAVE_STEPS * ANGLES, bins, compute)


def _curvature(wider: Floats) -> Floats:
    """Return the Laplacian of a plane's inner pixels."""
    return wider[1:-1, 2:] + wider[1:-1, :-2] + wider[2:, 1:-1] + wider[:-2, 1:-1] - 4 * wider[1:-1, 1:-1]
