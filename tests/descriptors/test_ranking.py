"""The histograms behind the presets: against slow versions, under their invariances, and on real photos."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data as samples

from benchmarks.alterations import ALTERATIONS
from cbir_faiss.descriptors import color, copies, edge_layout, planes, texture
from cbir_faiss.descriptors.background import without_background
from cbir_faiss.descriptors.kernels import unit_sum
from cbir_faiss.descriptors.picture import Picture, intensity
from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.descriptors.registry import TYPES
from cbir_faiss.images.decode import decode


def picture_of(source):
    return Picture(decode(source, 96).pixels)


def distances(queries, pictures, preset):
    total = 0
    for name, weight in WEIGHTS[preset].items():
        asked, stored = (np.array(TYPES[name]().describe_many(each)) for each in (queries, pictures))
        total += weight * np.array([1 - np.minimum(stored, row).sum(axis=1) for row in asked])
    return total / sum(WEIGHTS[preset].values())


@pytest.fixture(scope="module")
def photos():
    names = ("astronaut", "coffee", "chelsea", "rocket", "camera", "coins")
    return [Image.fromarray(getattr(samples, name)()).convert("RGB") for name in names]


@pytest.fixture
def noise():
    return Picture(np.random.default_rng(0).integers(100, 160, (13, 17, 3), np.uint8))


def test_planes_match_the_library_filters(noise):
    grey = intensity(noise)
    assert_allclose(planes.padded(grey, 2), np.pad(grey, 2, mode="edge"))
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    assert_allclose(planes.smoothed(grey), ndimage.correlate(grey, binomial, mode="nearest"), atol=1e-4)
    for gradient, axis in zip(planes.gradients(grey), (1, 0), strict=True):
        assert_allclose(gradient, ndimage.correlate1d(grey, [-1, 0, 1], axis, mode="nearest"), atol=1e-4)


def test_fine_patterns_match_a_loop_over_pixels(noise):
    grey = intensity(noise)
    height, width = grey.shape
    wide = np.pad(grey, 2, mode="edge")
    counts = {}
    for y, x, sign in itertools.product(range(height), range(width), (1, -1)):
        on = {step for step in texture.CLOCKWISE if sign * (wide[y + 2 + step[0], x + 2 + step[1]] - grey[y, x]) > 8.1}
        pattern = frozenset([frozenset(on), frozenset((down, -right) for down, right in on)])
        offset = np.hypot((y + 0.5) / height - 0.5, (x + 0.5) / width - 0.5)
        counts[pattern] = counts.get(pattern, 0) + np.exp(-0.5 * (offset / texture.FOCUS_RADIUS) ** 2)
    fast = texture.FinePatterns().counts(noise)
    assert_allclose(np.sort(fast[fast > 0]), sorted(counts.values()), rtol=1e-5)


@pytest.mark.parametrize("orientation", range(5))
def test_stripes_vote_for_the_orientation_of_their_gradient_and_its_mirror_image(orientation):
    y, x = np.indices((64, 96))
    angle = orientation * np.pi / edge_layout.ORIENTATIONS
    stripes = 128 + 100 * np.sin((x * np.cos(angle) + y * np.sin(angle)) / 2)
    votes = edge_layout.EdgeLayout().counts(picture_of(stripes.astype(np.uint8))).sum(axis=(1, 2))
    assert votes.argmax() in (orientation, edge_layout.ORIENTATIONS - orientation)


def test_edge_layout_tells_top_from_bottom():
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[5:] = 200
    by_row = edge_layout.EdgeLayout().shares(Picture(pixels)).reshape(edge_layout.ORIENTATIONS, edge_layout.GRID, -1)
    assert by_row[:, :2].sum() > 0.99


def test_subject_and_surround_see_their_own_colors():
    pixels = np.full((64, 96, 3), (40, 200, 40), np.uint8)
    pixels[22:42, 33:63] = (40, 40, 200)
    for kind, hue in ((color.SubjectColor, 2 / 3), (color.SurroundColor, 1 / 3)):
        by_hue = kind().counts(Picture(pixels)).reshape(color.HUES, -1).sum(axis=1)
        assert by_hue.argmax() == int(hue * color.HUES)


def test_color_edges_point_towards_the_brighter_side():
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[:, np.arange(96) % 16 < 8] = (220, 100, 160)  # redder, but no yellower
    strongest = color.ColorEdges().counts(Picture(pixels))[..., -1]
    assert np.unravel_index(strongest.argmax(), strongest.shape) == (6, 3)


def test_relative_bins_rise_and_fall_with_the_plain_ones(photos):
    first, second = picture_of(photos[0]), picture_of(photos[2])
    descriptor = texture.CoarsePatterns()
    plain = descriptor.shares(first) - descriptor.shares(second)
    relative = descriptor.describe(first) - descriptor.describe(second)
    assert np.corrcoef(plain, relative)[0, 1] > 0.5
    assert_allclose(descriptor.shares(first), unit_sum(descriptor.counts(first) ** 0.5), atol=1e-7)


def test_similar_ignores_mirroring(photos):
    pictures = [picture_of(photo) for photo in photos]
    mirrored = [Picture(picture.rgb[:, ::-1]) for picture in pictures]
    assert distances(mirrored, pictures, "similar").diagonal().max() < 0.01


@pytest.mark.parametrize("kind", [copies.CopyColor, copies.CopyStructure])
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_copy_histograms_ignore_quarter_turns_even_of_squares(photos, kind, turns):
    for picture in map(picture_of, photos):
        turned = Picture(np.rot90(picture.rgb, turns))
        assert np.abs(kind().describe(turned) - kind().describe(picture)).sum() < 0.02


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_copies_lie_nearer_than_any_other_photo_even_among_grey_ones(photos, alteration):
    altered = [picture_of(ALTERATIONS[alteration](photo)) for photo in photos]
    found = distances(altered, [picture_of(photo) for photo in photos], "copies")
    assert found.diagonal().max() < found[~np.eye(len(photos), dtype=bool)].min()


def test_ignoring_the_background_finds_the_object_and_not_its_backdrop(photos):
    outline = Image.new("L", (120, 120))
    ImageDraw.Draw(outline).ellipse((0, 0, 119, 119), fill=255)

    def product(photo, backdrop):
        canvas = Image.new("RGB", (240, 180), backdrop)
        canvas.paste(photo.resize(outline.size), (60, 30), outline)
        return picture_of(canvas)

    shelf = [product(photo, backdrop) for backdrop in ("white", "seagreen") for photo in photos]
    for number, photo in enumerate(photos):
        query = without_background(product(photo, "seagreen"))
        assert set(distances([query], shelf, "similar")[0].argsort()[:2]) == {number, number + len(photos)}


@pytest.fixture(scope="module")
def corel(data):
    return sorted((data / "photos10k" / "corel1k").glob("*/*.jpg"))


def test_similar_reaches_its_precision_on_corel(corel):
    pictures = [picture_of(file) for file in corel]
    labels = np.array([file.parent.name for file in corel])
    nearest = distances(pictures[::5], pictures, "similar").argsort(axis=1)[:, 1:21]
    assert (labels[nearest] == labels[::5, None]).mean() > 0.79


def test_a_file_its_array_and_a_smaller_copy_lie_close(corel):
    files = corel[::50]
    pictures = [picture_of(file) for file in files]
    arrays = [picture_of(np.asarray(Image.open(file))) for file in files]
    smaller = [picture_of(Image.open(file).reduce(3)) for file in files]
    assert distances(arrays, pictures, "similar").diagonal().max() < 0.03
    assert distances(smaller, pictures, "similar").diagonal().max() < 0.07
