import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.distance import cdist
from skimage import data as samples

from cbir_faiss.descriptors.edges import OPERATORS, KdehEdge
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.images.decode import decode

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8
PREWITT = np.array([[-1, 0, 1]] * 3) / 6
ROBERTS = np.array([[0, 0, 0], [0, -1, 1], [0, -1, 1]]) / 2


def literal(rgb, operator, bins, sigma):
    grey = rgb.mean(axis=2)
    mask = {"prewitt": PREWITT, "roberts": ROBERTS}.get(operator, SOBEL)
    x, y = (ndimage.correlate(grey, weights, mode="nearest") for weights in (mask, mask.T))
    slope = np.hypot(x, y)
    response = ndimage.laplace(grey, mode="nearest") if operator == "laplacian" else slope
    picked = (response**2 > np.mean(response**2)) & (slope >= 0.25)
    if operator == "zero-crossing":
        taps = np.array([1, 4, 6, 4, 1]) / 16
        smooth = ndimage.convolve(np.pad(grey, 1, "edge"), np.outer(taps, taps), mode="nearest")
        signs = 1.0 * (ndimage.laplace(smooth)[1:-1, 1:-1] > 0)
        picked &= np.any([ndimage.correlate1d(signs, [-1, 0, 1], a, mode="nearest") for a in (0, 1)], axis=0)
    angles, widths = np.arctan2(y, x)[picked], sigma * np.linalg.norm(mask) / slope[picked]
    edges = (np.arange(-8 * bins, 8 * bins + 1) - 0.5) * 2 * np.pi / bins
    below = stats.norm.cdf(edges[:, None], angles, widths)
    return np.diff(below, axis=0).mean(axis=1).reshape(-1, bins).sum(axis=0)


def disc():
    y, x = np.ogrid[-32:32, -32:32]
    return np.dstack([(20 - np.hypot(x, y)).clip(0, 3) * 80] * 3).astype(np.uint8)


@pytest.fixture(scope="module")
def photo():
    return decode(samples.coffee(), 96).pixels


@pytest.mark.parametrize("operator", sorted(OPERATORS.keys() - {"canny"}))
@pytest.mark.parametrize(("bins", "sigma", "kernel"), [(36, 4, True), (10, 20, True), (19, 1e-9, False)])
def test_matches_the_literal_sum(photo, operator, bins, sigma, kernel):
    histogram = KdehEdge(operator=operator, bins=bins, sigma=sigma, kernel=kernel).describe(Picture(photo))
    assert abs(histogram - literal(photo, operator, bins, sigma)).sum() / 2 < 0.004


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("kernel", [True, False])
@pytest.mark.parametrize("quarter", range(4))
def test_a_step_falls_in_the_bin_of_its_direction(operator, kernel, quarter):
    rgb = np.zeros((32, 32, 3), np.uint8)
    rgb[:, 16], rgb[:, 17:] = 150, 255
    histogram = KdehEdge(operator=operator, bins=8, kernel=kernel).describe(Picture(np.rot90(rgb, -quarter)))
    assert histogram[2 * quarter] > 0.999


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_disc_has_every_direction_and_a_mask_picks_some(operator):
    descriptor, left = KdehEdge(operator=operator, bins=4), np.broadcast_to(np.arange(64) < 28, (64, 64))
    assert descriptor.describe(Picture(disc())) == pytest.approx([0.25] * 4, abs=0.03)
    assert descriptor.describe(Picture(disc(), left))[2] < 0.001


def test_canny_keeps_a_thinner_edge_than_sobel():
    canny, sobel = (OPERATORS[name](disc()[..., 0].astype(np.float32))[1].sum() for name in ("canny", "sobel"))
    assert 100 < canny < sobel / 2


@pytest.mark.parametrize("operator", OPERATORS)
def test_no_edges_give_the_uniform_histogram(operator):
    histogram = KdehEdge(operator=operator, bins=10).describe(Picture(np.full((20, 30, 3), 77, np.uint8)))
    assert histogram == pytest.approx([0.1] * 10)


def test_every_operator_recognizes_coil_objects(data):
    paths = sorted((data / "photos10k" / "coil20").glob("obj0[1-8]/*.png"))[::2]
    pictures = [Picture(decode(path, 96).pixels) for path in paths]
    classes = np.array([path.parent.name for path in paths])
    for operator in OPERATORS:
        rows = KdehEdge(operator=operator).describe_many(pictures)
        nearest = (cdist(rows, rows, "cityblock") + 9 * np.eye(len(rows))).argmin(axis=1)
        assert np.mean(classes[nearest] == classes) > 0.8, operator
