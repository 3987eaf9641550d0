"""Segmentation, radii and objects, and what every corner or shape descriptor owes to an odd picture."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydantic import ValidationError
from scipy import stats
from scipy.spatial.distance import cdist

from cbir_faiss.descriptors.edges import OPERATORS, KdehEdge
from cbir_faiss.descriptors.moments import MomentsA, MomentsB
from cbir_faiss.descriptors.objects import Objects
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.radii import KdehRadii, KdehRays
from cbir_faiss.descriptors.segmentation import main_objects
from cbir_faiss.images.decode import decode

SQUARE = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
DISC = np.exp(2j * np.pi * np.arange(90) / 90)
KITE = np.array([1.2, 0.6j, -0.5, -0.6j])
CUP = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 - 0.6j, -0.6 - 0.6j, -0.6 + 0.6j, 1 + 0.6j])


def draw(*polygons, ink="white", paper="black"):
    """Draw polygons, given as x + iy, on a picture of 192 × 192."""
    image = Image.new("RGB", (768, 768), paper)
    for polygon in polygons:
        ImageDraw.Draw(image).polygon([(4 * z.real, 4 * z.imag) for z in polygon], ink)
    return Picture(decode(image, 192).pixels)


def pieces(picture):
    rows = Objects().describe(picture).reshape(Objects().pieces, -1)
    return rows[rows.any(axis=1)]


def best_pair(first, second):
    return cdist(first, second, "cityblock").min() / 2


@pytest.mark.parametrize(("ink", "paper"), [("white", "black"), ("black", "white"), ("#c00000", "#00c000")])
def test_objects_come_largest_first_without_specks(ink, paper):
    picture = draw(40 + 40j + 15 * SQUARE, 130 + 130j + 30 * SQUARE, 150 + 20j + SQUARE, ink=ink, paper=paper)
    assert [region.sum() for region in main_objects(picture, 4)] == pytest.approx([3600, 900], rel=0.15)
    assert len(main_objects(picture, 1)) == 1


def test_holes_are_filled_and_dim_parts_are_kept():
    rgb = np.zeros((60, 60, 3), np.uint8)
    rgb[10:50, 10:30], rgb[10:50, 30:50], rgb[20:30, 15:25] = 255, 30, 0
    assert [region.sum() for region in main_objects(Picture(rgb), 4)] == [1600]


def test_a_mask_is_the_object_and_without_any_the_frame_is():
    rgb, mask = np.zeros((20, 30, 3), np.uint8), np.zeros((20, 30), bool)
    mask[5:15, 5:15] = True
    assert np.array_equal(main_objects(Picture(rgb, mask), 4), [mask])
    assert np.array_equal(main_objects(Picture(rgb), 4), np.ones((1, 20, 30)))


def test_a_squares_radii_match_geometry():
    radii = np.hypot(1, np.linspace(0, 1, 500)) / np.sqrt(2)
    mass = np.diff(stats.norm.cdf(np.linspace(0, 1, 21)[:, None], radii, 0.025), axis=0)
    expected = (mass / mass.sum(axis=0)).mean(axis=1)
    assert abs(KdehRadii().describe(draw(96 + 96j + 80 * SQUARE)) - expected).sum() / 2 < 0.03


def test_a_discs_radii_are_all_the_largest():
    assert KdehRadii(kernel=False).describe(draw(96 + 96j + 60 * DISC))[-1] == pytest.approx(1)


def test_rays_run_clockwise_from_the_x_axis():
    wide = 96 + 96j + 60 * SQUARE.real + 20j * SQUARE.imag
    slant = np.sqrt(2) / 3
    assert KdehRays().describe(draw(wide)) == pytest.approx([1, slant, 1 / 3, slant] * 2, abs=0.02)
    assert KdehRays().describe(draw(96 + 96j + 60j * KITE)).argmax() == 2  # its tip points down


def test_a_ray_takes_its_farthest_crossing_or_none():
    right, _, down, _, left, _, up, _ = KdehRays().describe(draw(96 + 96j + 60 * CUP))
    assert right == 0
    assert (down, left / down) == pytest.approx((up, 1 - 0.185), abs=0.02)


@pytest.mark.parametrize("shape", [SQUARE, KITE, CUP], ids=["square", "kite", "cup"])
def test_position_scale_and_rotation_change_little(shape):
    original, moved = draw(96 + 96j + 60 * shape), draw(70 + 120j + 35 * shape)
    assert KdehRays().describe(moved) == pytest.approx(KdehRays().describe(original), abs=0.04)
    assert best_pair(pieces(moved), pieces(original)) < 0.08
    radii = KdehRadii().describe(original)
    turned = [draw(96 + 96j + 50 * shape * np.exp(1j * angle)) for angle in (0.3, np.pi / 4, 2)]
    for picture in [moved, *turned]:
        assert abs(KdehRadii().describe(picture) - radii).sum() / 2 < 0.08
    assert abs(KdehRadii().describe(draw(96 + 96j + 60 * DISC)) - radii).sum() / 2 > 0.5


def test_each_object_of_a_scene_has_its_own_piece():
    scene = pieces(draw(50 + 50j + 35 * CUP, 140 + 140j + 30 * KITE))
    alone = [pieces(draw(96 + 96j + 50 * shape))[0] for shape in (CUP, KITE, DISC)]
    assert (cdist(scene, alone, "cityblock") / 2 < 0.1).tolist() == [
        [True, False, False],
        [False, True, False],
    ]


def test_scenes_are_found_from_another_view_of_one_of_their_objects(data):
    rng = np.random.default_rng(0)
    views = [sorted(folder.iterdir()) for folder in sorted((data / "photos10k" / "coil20").iterdir())]
    contents, scenes = np.array([rng.permutation(20) for _ in range(8)]).reshape(-1, 4), []
    for members in contents:
        image = Image.new("RGB", (320, 320))
        for cell, member in enumerate(members):
            view = decode(views[member][2 * rng.integers(36)], int(rng.integers(80, 145))).image
            image.paste(view, (cell % 2 * 160 + 8, cell // 2 * 160 + 8))
        scenes.append(pieces(Picture(decode(image, Objects().working_size).pixels)))
    found = []
    for member in [*range(20)] * 2:
        query = pieces(Picture(decode(views[member][2 * rng.integers(36) + 1], 192).pixels))
        found.append(member in contents[np.argmin([best_pair(query, scene) for scene in scenes])])
    assert np.mean(found) >= 0.8  # by chance, 0.2
    between = np.array([[best_pair(first, second) for second in scenes] for first in scenes])
    nearest = (between + np.eye(len(scenes))).argmin(axis=1)
    assert all(set(first) & set(second) for first, second in zip(contents, contents[nearest], strict=True))


@pytest.mark.parametrize(
    "descriptor",
    [
        *(kind(**options) for kind in (MomentsA, MomentsB) for options in ({}, {"background": 0, "log": True})),
        *(KdehEdge(operator=operator) for operator in OPERATORS),
        *(KdehEdge(kernel=False), KdehRadii(), KdehRadii(kernel=False), KdehRays(), Objects()),
    ],
    ids=repr,
)
def test_odd_pictures_give_valid_vectors(descriptor):
    rng = np.random.default_rng(4)
    for shape in [(1, 1), (1, 96), (96, 1), (2, 2), (3, 40), (24, 32)]:
        noise = rng.integers(0, 256, (*shape, 3))
        for colors in [0, 255, 128, (255, 0, 0), noise, noise // 128 * 255]:
            for mask in [None, np.zeros(shape, bool)]:
                vector = descriptor.describe(Picture(np.full((*shape, 3), colors, np.uint8), mask))
                assert (vector.shape, vector.dtype) == ((descriptor.size,), np.float32)
                assert np.isfinite(vector).all()
                if descriptor.metric != "euclidean":
                    first, *others = vector.reshape(descriptor.pieces, -1).sum(axis=1).round(5)
                    assert first == 1 and set(others) <= {0, 1} and vector.min() >= 0


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (MomentsA, {"threshold": 0.2}),
        (MomentsB, {"background": 2}),
        (KdehEdge, {"operator": "scharr"}),
        (KdehEdge, {"sigma": 0}),
        (KdehRadii, {"bins": 0}),
        (Objects, {"count": 0}),
    ],
)
def test_senseless_options_are_refused(kind, options):
    with pytest.raises(ValidationError):
        kind(**options)


def test_the_default_build_needs_neither_scipy_nor_scikit_image():
    script = """
import sys, numpy
from cbir_faiss.descriptors import edges, moments, objects, picture
rgb = numpy.random.default_rng(0).integers(0, 256, (20, 30, 3), numpy.uint8)
for kind in moments.MomentsA, moments.MomentsB, edges.KdehEdge:
    kind().describe(picture.Picture(rgb))
assert not {"scipy", "skimage"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
