"""The KDEH color histograms: each pixel's kernel is as wide as sensor noise makes its color uncertain.

A kernel depends on two small integers only, so its row comes from a table, and a joint histogram
is one matrix product.
"""

import math
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from cbir_faiss.descriptors.base import Histogram, Vector
from cbir_faiss.descriptors.kernels import Floats, Indices, KernelTable, joint, ones, spread, unit_sum
from cbir_faiss.descriptors.picture import Picture, channels, thinned

PAIRS = 511  # the values that a sum or a difference of two channels can take
TABLES_KEPT = 16
SIGMA = 3.0
STRIDE = 2
RG_BINS = 20
HSV_BINS = (16, 4, 4)

HueBins = Annotated[int, Field(ge=2, le=360)]
ToneBins = Annotated[int, Field(ge=1, le=16)]


class ColorKdeh(Histogram):
    """The options that all three share."""

    sigma: float = Field(SIGMA, gt=0, le=64, description="Sensor noise, in levels of 255.")
    kernel: bool = Field(True, description="False gives the traditional histogram.")
    stride: int = Field(STRIDE, ge=1, le=8, description="Count one row and one column in this many.")

    @property
    def noise(self) -> float:
        """`sigma`, or 0 for the traditional histogram."""
        return self.sigma if self.kernel else 0.0


class KdehRg(ColorKdeh):
    """Normalized r × g over [0, 1]², with r the slow axis."""

    aspect = "color"
    summary = "The balance of red, green and blue, whatever the brightness."
    palette_weight = 1

    bins: int = Field(RG_BINS, ge=2, le=64, description="Bins along each axis.")

    @property
    def size(self) -> int:
        return self.bins**2

    def describe(self, picture: Picture) -> Vector:
        return unit_sum(picture.shared(thinned, self.stride).shared(rg_counts, self.bins, self.noise))


class KdehHue(ColorKdeh):
    """Hue over [0, 2π), starting at red."""

    aspect = "color"
    summary = "Hues alone, from red through green to blue."
    palette_weight = 1

    bins: HueBins = Field(20, description="Bins around the circle.")

    @property
    def size(self) -> int:
        return self.bins

    def describe(self, picture: Picture) -> Vector:
        rows = hue_rows(picture.shared(thinned, self.stride), self.bins, self.noise)
        return unit_sum(ones(len(rows)) @ rows)


class KdehHsv(ColorKdeh):
    """Hue × saturation × value, with hue the slow axis."""

    aspect = "color"
    summary = "How much there is of each color, by hue, vividness and brightness."
    palette_weight = 4

    bins: tuple[HueBins, ToneBins, ToneBins] = Field(
        HSV_BINS, description="Bins of hue, saturation and value. One number sets those of hue."
    )

    @field_validator("bins", mode="before")
    @classmethod
    def _hue_alone(cls, bins: Any) -> Any:
        return (bins, *HSV_BINS[1:]) if isinstance(bins, int) else bins

    @property
    def size(self) -> int:
        return math.prod(self.bins)

    def describe(self, picture: Picture) -> Vector:
        hues, saturations, values = self.bins
        sample = picture.shared(thinned, self.stride)
        hue = sample.shared(hue_rows, hues, self.noise)
        return unit_sum(joint(hue, sample.shared(tone_rows, saturations, values, self.noise)))


def rg_counts(picture: Picture, bins: int, noise: float) -> Floats:
    """Return the sum of the counted pixels' r × g kernels, with shape (bins, bins)."""
    red, green, blue = picture.shared(_counted)
    table = _share_table(bins, noise)
    return joint(table.rows(red * PAIRS + green + blue), table.rows(green * PAIRS + red + blue))


def hue_rows(picture: Picture, bins: int, noise: float) -> Floats:
    """Return each counted pixel's hue kernel, with shape (pixels, bins)."""
    return _hue_table(bins, noise).rows(picture.shared(_hue_keys))


def tone_rows(picture: Picture, saturations: int, values: int, noise: float) -> Floats:
    """Return each counted pixel's saturation × value kernel, with shape (pixels, saturations · values)."""
    red, green, blue = picture.shared(_counted)
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    return _tone_table(saturations, values, noise).rows(high * 256 + low)


def _counted(picture: Picture) -> Indices:
    """Return R, G and B of the pixels that count, with shape (3, pixels)."""
    planes = picture.shared(channels)
    return (planes.reshape(3, -1) if picture.mask is None else planes[:, picture.mask]).astype(np.intp)


def _hue_keys(picture: Picture) -> Indices:
    red, green, blue = picture.shared(_counted)
    keys: Indices = (red - green) * PAIRS + (green - blue) + 255 * (PAIRS + 1)
    return keys


@lru_cache(TABLES_KEPT)
def _share_table(bins: int, noise: float) -> KernelTable:
    """Eqs. 1 to 4: one channel's share of the sum, keyed by that channel and the sum of the others."""

    def compute(keys: Indices) -> Floats:
        own, others = np.divmod(keys, PAIRS)
        black = keys == 0
        total = own + others + black
        widths = np.where(black, np.inf, noise * np.sqrt(2 * own**2 + others**2) / total**2)
        return spread(np.where(black, 1 / 3, own / total), widths if noise else None, bins)

    return KernelTable(256 * PAIRS, bins, compute)


@lru_cache(TABLES_KEPT)
def _hue_table(bins: int, noise: float) -> KernelTable:
    """Eq. 5, keyed by R − G and G − B. With one σ for all channels it is √6 σ over the hue vector's length."""

    def compute(keys: Indices) -> Floats:
        red_green, green_blue = (part - 255 for part in np.divmod(keys, PAIRS))
        x, y = 2 * red_green + green_blue, math.sqrt(3) * green_blue
        widths = math.sqrt(6) * noise / math.tau / np.maximum(np.hypot(x, y), 1e-12)
        return spread(np.arctan2(y, x) / math.tau, widths if noise else None, bins, wrap=True)

    return KernelTable(PAIRS * PAIRS, bins, compute)


@lru_cache(TABLES_KEPT)
def _tone_table(saturations: int, values: int, noise: float) -> KernelTable:
    """Saturation 1 − min / max and value max / 255, keyed by the largest and the smallest channel."""

    def compute(keys: Indices) -> Floats:
        high, low = np.divmod(keys, 256)
        low = np.minimum(low, high)  # a block of keys has some that no color gives
        divisor = np.maximum(high, 1)
        widths = np.where(high == 0, np.inf, noise * np.hypot(high, low) / divisor**2)
        saturation = spread((high - low) / divisor, widths if noise else None, saturations)
        value = spread(high / 255, np.full(len(keys), noise / 255) if noise else None, values)
        return (saturation[:, :, None] * value[:, None, :]).reshape(-1, saturations * values)

    return KernelTable(256 * 256, saturations * values, compute)
