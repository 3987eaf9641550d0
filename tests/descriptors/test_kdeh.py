import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError
from scipy.special import ndtr

from cbir_faiss.descriptors.kdeh import KdehHsv, KdehHue, KdehRg
from cbir_faiss.descriptors.picture import Picture


def kernel(center, width, bins, wrap=False):
    """One pixel's mass in each bin over [0, 1]. A width of None gives the traditional histogram."""
    if width is None:
        index = math.floor(round(center * bins, 9))
        return np.eye(bins)[index % bins if wrap else min(index, bins - 1)]
    edges = np.arange(bins + 1) / bins - float(center)
    laps = range(-10, 11) if wrap else [0]
    mass = sum(np.diff(ndtr((edges + lap) / min(width, 1))) for lap in laps)
    return mass / mass.sum()


def share_kernel(own, second, third, sigma, bins):
    total = own + second + third
    if not total:
        return kernel(Fraction(1, 3), sigma and math.inf, bins)
    width = sigma and math.sqrt((own**2 * 2 * sigma**2 + (second + third) ** 2 * sigma**2) / total**4)
    return kernel(Fraction(own, total), width, bins)


def literal_rg(r, g, b, sigma, bins):
    return np.outer(share_kernel(r, g, b, sigma, bins), share_kernel(g, r, b, sigma, bins))


def literal_hue(r, g, b, sigma, bins):
    chroma = r * r + g * g + b * b - r * g - r * b - b * g
    spreads = (b - g) ** 2 + (b - r) ** 2 + (r - g) ** 2
    width = sigma and (math.sqrt(0.75 * spreads * sigma**2 / chroma**2) / math.tau if chroma else math.inf)
    return kernel(math.atan2(math.sqrt(3) * (g - b), 2 * r - g - b) / math.tau, width, bins, wrap=True)


def literal_hsv(r, g, b, sigma, bins):
    high, low = max(r, g, b), min(r, g, b)
    width = sigma and (math.hypot(sigma / high, sigma * low / high**2) if high else math.inf)
    saturation = kernel(Fraction(high - low, high or 1), width, bins[1])
    value = kernel(Fraction(high, 255), sigma and sigma / 255, bins[2])
    return np.einsum("h,s,v->hsv", literal_hue(r, g, b, sigma, bins[0]), saturation, value)


@pytest.fixture(scope="module")
def pixels():
    rng = np.random.default_rng(0)
    extremes = [(r, g, b) for r in (0, 128, 255) for g in (0, 128, 255) for b in (0, 128, 255)]
    anywhere, dark, greyish = (rng.integers(*span, (60, 3)) for span in ((0, 256), (0, 12), (120, 128)))
    return np.vstack([extremes, anywhere, dark, greyish]).astype(np.uint8).reshape(9, 23, 3)


@pytest.mark.parametrize("sigma", [None, 0.5, 3.0, 20.0])
@pytest.mark.parametrize(
    ("kind", "literal", "bins"),
    [
        (KdehRg, literal_rg, 20),
        (KdehRg, literal_rg, 7),
        (KdehHue, literal_hue, 20),
        (KdehHue, literal_hue, 30),
        (KdehHsv, literal_hsv, (16, 4, 4)),
        (KdehHsv, literal_hsv, (6, 2, 5)),
    ],
)
def test_the_tables_give_the_sum_of_the_equations(pixels, kind, literal, bins, sigma):
    descriptor = kind(bins=bins, stride=1, **({"sigma": sigma} if sigma else {"kernel": False}))
    expected = np.mean([literal(*rgb, sigma, bins) for rgb in pixels.reshape(-1, 3).tolist()], axis=0)
    assert_allclose(descriptor.describe(Picture(pixels)), expected.ravel(), atol=2e-6)


def test_grey_spreads_evenly_over_hue():
    assert_allclose(KdehHue().describe(Picture(np.full((2, 2, 3), 90, np.uint8))), 1 / 20, atol=1e-6)


@pytest.mark.parametrize("kind", [KdehRg, KdehHue, KdehHsv])
def test_only_masked_pixels_count(pixels, kind):
    mask = np.zeros(pixels.shape[:2], bool)
    mask[2:5] = True
    describe = kind(stride=1).describe
    assert_allclose(describe(Picture(pixels, mask)), describe(Picture(pixels[2:5])), atol=1e-7)


@pytest.mark.parametrize("kind", [KdehRg, KdehHue, KdehHsv])
def test_a_stride_counts_the_same_pixels_from_either_end(pixels, kind):
    pixels = pixels[:8, :6]
    expected = kind(stride=1).describe(Picture(pixels[[0, 2, 5, 7]][:, [0, 2, 3, 5]]))
    for view in (pixels, pixels[:, ::-1], np.rot90(pixels)):
        assert_allclose(kind().describe(Picture(view)), expected, atol=1e-7)


def test_one_number_sets_the_hue_bins():
    assert KdehHsv(bins=8) == KdehHsv(bins=[8, 4, 4])


@pytest.mark.parametrize("kind", [KdehRg, KdehHue, KdehHsv])
@pytest.mark.parametrize(
    "options", [{"bins": 0}, {"bins": 10_000}, {"bins": [4, 4]}, {"sigma": -1}, {"sigma": math.nan}]
)
def test_options_out_of_bounds_are_refused(kind, options):
    with pytest.raises(ValidationError):
        kind(**options)
