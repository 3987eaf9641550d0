"""Whether two aligned pictures differ only by what copying does to pixels."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from cbir_faiss.matching.geometry import Array

SAMPLES = 4000  # pixels from which a change of tone is estimated
SPREAD = 7  # the largest error that noise explains, in means of the error
SEAM = 6  # pixels of a border, into which JPEG's blocks smear the picture
LUMA = np.array([0.299, 0.587, 0.114])
DARKEST = 0.3  # the least gain of a dimmed copy


class Noise(NamedTuple):
    """How far a blurred pixel may differ: by so many levels, plus a share of the local contrast.

    Each is given as a least and a greatest value. Between them it follows the noise that the pair has everywhere, so
    that two clean scans are told apart by one digit, and a rough copy still finds its original.
    """

    blur: float
    levels: tuple[float, float]
    share: tuple[float, float]


class Allowance(NamedTuple):
    """What may differ between two copies."""

    roughness: float
    """The quantization step of the more compressed one."""
    resampling: bool
    dimming: bool
    gamma: bool

    @property
    def luma(self) -> Noise:
        levels, share = min(4 + 0.3 * self.roughness, 20), min(0.05 + 0.003 * self.roughness, 0.22)
        if self.resampling:  # which also hides how rough a picture once was
            return Noise(1, (levels, max(levels, 14)), (share, 0.22))
        most_levels, most_share = min(2 + 0.8 * self.roughness, 20), min(0.02 + 0.015 * self.roughness, 0.22)
        return Noise(1, (min(levels, most_levels), most_levels), (min(share, most_share), most_share))

    @property
    def chroma(self) -> Noise:
        levels = min(5 + 0.3 * self.roughness, 21)
        return Noise(2, (levels, max(levels, 12)), (min(0.15 + 0.005 * self.roughness, 0.5), 0.5))


class Tone(NamedTuple):
    """How a second picture's brightness differs from a first one's."""

    gain: float
    """The ratio of their mean levels."""
    clipped: bool
    """Whether the brighter one has lost highlights that the darker one shows."""


def same_pixels(first: Array, second: Array, allowance: Allowance) -> Tone | None:
    """Return the change of tone if two RGB arrays of one shape show the same picture, and otherwise None."""
    means = [sum(cv2.mean(each)) / 3 + 1 for each in (first, second)]
    dark, bright = (first, second) if means[0] <= means[1] else (second, first)
    clipped = False
    if allowance.dimming and max(means) - min(means) > 1.5:
        if min(means) < DARKEST * max(means):
            return None
        if max(means) > 1.08 * min(means):  # a strong curve magnifies the noise
            allowance = allowance._replace(resampling=True)
        curve = _tone_curve(dark, bright, allowance.gamma)
        clipped = bool(np.mean(curve[_sample(dark)] > 266) > 0.01)
        dark = cv2.LUT(dark, curve.clip(0, 255).round().astype(np.uint8))
    (luma, *chroma), (other_luma, *other_chroma) = (
        cv2.split(cv2.cvtColor(each, cv2.COLOR_RGB2YCrCb)) for each in (dark, bright)
    )
    if not _within_noise(luma, other_luma, allowance.luma) or _lost_color(chroma, other_chroma):
        return None
    if not all(_within_noise(*planes, allowance.chroma) for planes in zip(chroma, other_chroma, strict=True)):
        return None
    return Tone(means[1] / means[0], clipped)


def is_plain_border(strip: Array) -> bool:
    """Return whether RGB pixels have one color, but for compression's noise. The first row touches the picture."""
    smooth = cv2.blur(strip[min(2, len(strip) // 2) :], (3, 3))
    seam, rest = np.split(smooth, [min(SEAM, len(smooth) // 2)])
    color = np.median(_sample(rest), axis=0)
    is_even = cv2.inRange(rest, color - 12, color + 12).all() and cv2.meanStdDev(rest)[1].max() < 2.5
    return bool(is_even and np.abs((seam - color) @ LUMA).max(initial=0) < 32)


def _sample(pixels: Array) -> Array:
    stride = int((pixels.shape[0] * pixels.shape[1] / SAMPLES) ** 0.5) + 1
    return pixels[::stride, ::stride].reshape(-1, 3)


def _tone_curve(dark: Array, bright: Array, gamma: bool) -> Array:
    """Return a table from the darker picture's levels to the brighter one's: a gain, an offset or a gamma.

    One curve serves all three channels, so that another color is another picture. A gamma keeps white, and would turn
    a black product on white into a grey one, so only photos that fill their frame get it.
    """
    x, y = (_sample(cv2.blur(each, (3, 3))).ravel() for each in (dark, bright))
    usable = (x > 8) & (y > 8) & (y < 248)
    low, high = (each[usable] / 255 if usable.any() else each / 256 + 1e-3 for each in (x, y))
    curves: list[Callable[[Array], Array]] = [
        lambda levels: levels * (low @ high) / (low @ low),
        lambda levels: levels + np.mean(high - low),
    ]
    if gamma:
        curves.append(lambda levels: levels ** (np.log(high).sum() / np.log(low).sum()))
    tables = [255 * curve(np.arange(256) / 255) for curve in curves]
    return min(tables, key=lambda table: float(np.abs(table.clip(0, 255)[x] - y).mean()))


def _within_noise(first: Array, second: Array, noise: Noise) -> bool:
    width = int(4 * noise.blur) + 1
    window = np.ones((width + 2, width + 2), np.uint8)
    first, second = (cv2.GaussianBlur(each, (width, width), noise.blur) for each in (first, second))
    errors = cv2.absdiff(first, second)
    # The lesser contrast, so that a mark which only one picture has doesn't excuse itself.
    contrast = cv2.min(*(cv2.morphologyEx(each, cv2.MORPH_GRADIENT, window) for each in (first, second)))
    # JPEG spreads an edge's errors over its block.
    contrast = cv2.max(contrast, cv2.convertScaleAbs(cv2.dilate(contrast, np.ones((11, 11), np.uint8)), alpha=0.4))
    stride = 1 + int((errors.size / 40_000) ** 0.5)
    some_errors, some_contrast = errors[::stride, ::stride].ravel(), contrast[::stride, ::stride].ravel()
    flat, edges = (some_contrast < 24) & (some_contrast > 1), some_contrast >= 24
    levels = np.clip(SPREAD * 1.5 * some_errors[flat].sum() / (flat.sum() + 20), *noise.levels)
    share = np.clip(SPREAD * some_errors[edges].sum() / (some_contrast[edges].sum() + 5000), *noise.share)
    if some_errors.mean() > 0.25 * (noise.levels[1] + noise.share[1] * some_contrast.mean()):
        return False
    return not cv2.countNonZero(cv2.subtract(errors, cv2.convertScaleAbs(contrast, alpha=share, beta=levels)))


def _lost_color(chroma: list[Array], other_chroma: list[Array]) -> bool:
    """Return whether one picture is a black-and-white or faded version of the other, even if that has little color."""
    weaker, stronger = sorted(
        sum(cv2.norm(plane, np.full_like(plane, 128), cv2.NORM_L1) for plane in planes) / planes[0].size
        for planes in (chroma, other_chroma)
    )
    return (weaker < 0.02 and stronger > 0.5) or weaker < 0.75 * stronger - 2
