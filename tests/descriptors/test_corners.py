import itertools
import math

import numpy as np
import pytest
from scipy import ndimage

from cbir_faiss.descriptors.corners import Grade, clusters, corner_signature, falling_s, fuzzy_edges
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.images.decode import decode


def draw(inside, side=96, tones=(0, 255), samples=4):
    """Draw where `inside` holds of x + iy, measured from the middle in pixels of a picture 96 wide."""
    steps = (np.arange(side * samples) + 0.5) * 96 / (side * samples) - 48
    cover = inside(steps + 1j * steps[:, None]).reshape(side, samples, side, samples).mean(axis=(1, 3))
    return Picture(decode(np.rint(np.interp(cover, (0, 1), tones)).astype(np.uint8), 96).pixels)


def square(center, length, turn):
    def inside(z):
        z = (z - center) / turn
        return np.maximum(abs(z.real), abs(z.imag)) < length / 2

    return inside


def literal_s(x, a, c):
    if x <= (a + c) / 2:
        return 2 * ((x - a) / (c - a)) ** 2
    return 1 - 2 * ((x - c) / (c - a)) ** 2


def literal_edges(rgb):
    """Return {(y, x): (μ_d, direction)}, one pixel at a time."""
    taps = np.array([1, 4, 6, 4, 1]) / 16
    surface = ndimage.convolve(np.pad(rgb.mean(axis=2), 1, "edge"), np.outer(taps, taps), mode="nearest")
    ratios, slopes = {}, {}
    for y, x in np.ndindex(rgb.shape[:2]):
        a, b, c, d = (
            abs(surface[y + 1 + dy, x + 1 + dx] - surface[y + 1 - dy, x + 1 - dx])
            for dy, dx in ((0, 1), (1, 1), (1, 0), (1, -1))
        )
        ratios[y, x] = min((1 + a) / (1 + c), (1 + c) / (1 + a), (1 + b) / (1 + d), (1 + d) / (1 + b))
        slopes[y, x] = [a, b / math.sqrt(2), c, d / math.sqrt(2)]
    least, ends = max(3, max(map(max, slopes.values())) / 4), (min(ratios.values()), max(ratios.values()))
    return {
        pixel: (1 - literal_s(ratios[pixel], *ends), np.argmax(slope))
        for pixel, slope in slopes.items()
        if max(slope) >= least
    }


def literal_signature(rgb, threshold):
    edges, (height, width, _) = literal_edges(rgb), rgb.shape
    grades = np.zeros((height, width), np.uint8)
    for (y, x), (membership, direction) in edges.items():
        window = itertools.product(range(y - 2, y + 3), range(x - 2, x + 3))
        around = [edges[pixel][1] for pixel in window if pixel in edges]
        fewer, more = sorted(around.count((direction + step) % 4) for step in (1, -1))
        if membership >= threshold and fewer >= 2 and 2 <= y < height - 2 and 2 <= x < width - 2:
            grades[y, x] = Grade.SHARP if fewer >= 4 else Grade.MEDIUM if more >= 4 else Grade.WEAK
    return grades


@pytest.fixture(params=[(23, 31), (40, 9)])
def blobs(request):
    return decode(np.random.default_rng(1).integers(0, 256, (*request.param, 3), np.uint8), 64).pixels


def test_the_s_function_is_equation_1():
    x = np.linspace(0.2, 0.9, 29, dtype=np.float32)
    assert 1 - falling_s(x, 0.2, 0.9) == pytest.approx([literal_s(value, 0.2, 0.9) for value in x], abs=1e-6)


def test_edges_match_the_literal_equations(blobs):
    edges, expected = fuzzy_edges(Picture(blobs)), literal_edges(blobs)
    assert [divmod(pixel, blobs.shape[1]) for pixel in edges.pixels] == list(expected)
    assert np.c_[edges.membership, edges.direction] == pytest.approx(np.array([*expected.values()]), abs=1e-4)


@pytest.mark.parametrize("threshold", [0.6, 0.8])
def test_the_signature_matches_the_literal_rules(blobs, threshold):
    expected = literal_signature(blobs, threshold)
    assert set(expected.ravel()) == {0, *Grade}
    assert np.array_equal(corner_signature(Picture(blobs), threshold), expected)


@pytest.mark.parametrize("tones", [(0, 255), (200, 60), (100, 116)])
@pytest.mark.parametrize(("side", "samples"), [(96, 3), (96, 1), (256, 1)], ids=["smooth", "jagged", "scaled"])
def test_a_square_has_four_corners_at_any_angle(side, samples, tones):
    rng = np.random.default_rng(2)
    for degrees in np.arange(0, 90, 3.75):
        center, length = complex(*rng.uniform(-3, 3, 2)), rng.uniform(16, 56)
        turn = np.exp(1j * np.radians(degrees))
        picture = draw(square(center, length, turn), side, tones, samples)
        true = 47.5 + 47.5j + center + length / 2 * turn * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
        for threshold in (0.6, 0.7, 0.8):
            signature = corner_signature(picture, threshold)
            found = np.array([[complex(corner.x, corner.y)] for corner in clusters(signature)])
            y, x = np.nonzero(signature)
            assert len(found) == 4, degrees
            assert abs(found - true).min(axis=0).max() < 3, degrees
            assert abs((x + 1j * y)[:, None] - true).min(axis=1).max() < 5, degrees


@pytest.mark.parametrize("degrees", range(0, 180, 12))
def test_a_straight_edge_has_no_corner_even_at_the_frame(degrees):
    picture = draw(lambda z: (z * np.exp(1j * np.radians(degrees))).real > 5)
    assert len(fuzzy_edges(picture).pixels) > 96
    assert not corner_signature(picture, 0.6).any()


def test_a_wide_disc_has_no_corner():
    assert not corner_signature(draw(lambda z: abs(z) < 30), 0.6).any()


@pytest.mark.parametrize("noise", [0, 3])
def test_flat_ground_has_no_corner(noise):
    rgb = np.random.default_rng(3).normal(120, noise, (64, 96, 3)).astype(np.uint8)
    assert clusters(corner_signature(Picture(rgb), 0.6)) == []


def test_corners_outside_the_mask_are_ignored():
    left = np.broadcast_to(np.arange(96) < 48, (96, 96))
    picture = Picture(draw(square(0, 40, 1)).rgb, left)
    assert [corner.x < 48 for corner in clusters(corner_signature(picture, 0.8))] == [True, True]


def test_a_cluster_has_its_pixels_centroid_and_their_best_grade():
    signature = np.zeros((12, 12), np.uint8)
    signature[2, 2], signature[2, 4], signature[9, 8] = Grade.WEAK, Grade.SHARP, Grade.MEDIUM
    assert clusters(signature) == [(3, 2, Grade.SHARP), (8, 9, Grade.MEDIUM)]
