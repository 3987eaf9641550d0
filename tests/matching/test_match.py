"""`match` finds a picture however it was edited, says where, and otherwise finds nothing."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks import edits
from benchmarks.copies import written
from cbir_faiss import Index, InputError
from cbir_faiss.descriptors.keypoint_detection import find_points
from cbir_faiss.descriptors.keypoints import LENGTH, MIRROR
from tests.support import ids_of, picture

BLANK = {"red.png": Image.new("RGB", (300, 200), "#c22"), "blue.png": Image.new("RGB", (300, 200), "#25b")}
SHARED = {"caption": edits.caption, "screenshot": edits.screenshot, "watermark": edits.watermark}


def chance(seed=0):
    return np.random.default_rng(seed)


@pytest.fixture(scope="module", params=[2, 60], ids=["scanned", "indexed"])
def gallery(request, scenes, tmp_path_factory):
    """An index whose files are away. With 60 more pictures, it has a FAISS index."""
    root = tmp_path_factory.mktemp("gallery")
    (root / "photos").mkdir()
    pictures = {f"{name}.png": scenes[name] for name in ("astronaut", "coffee")} | BLANK
    pictures["fade.png"] = Image.linear_gradient("L")
    pictures["scene.png"], _ = edits.paste(
        scenes["chelsea"], Image.fromarray(picture(99, size=(300, 200))), 0.3, chance()
    )
    pictures |= {f"{number}.png": Image.fromarray(picture(number)) for number in range(request.param)}
    for name, image in pictures.items():
        image.save(root / "photos" / name, compress_level=1)
    metadata = {"coffee.png": {"shelf": "drinks", "width": 7}}
    with Index.build(root / "photos", root / "index", descriptors=["keypoints"], metadata=metadata, workers=1) as index:
        shutil.rmtree(root / "photos")
        with index.snapshot() as snapshot:
            assert bool(len(snapshot.select().unindexed)) == (request.param == 2)
        yield index


def test_mirroring_a_picture_changes_only_signs():
    grey = np.asarray(Image.fromarray(picture(1, size=(129, 97))).convert("L"))
    points, mirrored = find_points(grey, 500), find_points(grey[:, ::-1], 500)
    places = mirrored["place"].astype(float) * [-1, 1] + [129, 0]
    partners = np.linalg.norm(points["place"][:, None] - places, axis=2).argmin(axis=1)
    cosines = (points["patch"] * MIRROR / LENGTH * mirrored["patch"][partners] / LENGTH).sum(axis=1)
    assert len(points) > 20 and np.mean(cosines > 0.98) > 0.9


@pytest.mark.parametrize("edit", edits.EDITS)
def test_an_edited_picture_finds_its_original_alone(gallery, scenes, edit):
    query = edits.jpeg(edits.EDITS[edit](scenes["astronaut"], scenes["rocket"], chance()))
    assert ids_of(gallery.match(query)) == ["astronaut.png"]


def test_regions_correspond_and_are_in_each_pictures_pixels(gallery, scenes):
    query = ImageOps.mirror(scenes["coffee"].crop((100, 40, 300, 200)).resize((600, 480)))
    found = gallery.match(query)
    assert (found.query_size, found[0].size, found[0].metadata["width"]) == ((600, 480), (400, 266), 7)
    np.testing.assert_allclose(found[0].query_region, [(0, 0), (600, 0), (600, 480), (0, 480)], atol=2)
    np.testing.assert_allclose(found[0].region, [(300, 40), (100, 40), (100, 200), (300, 200)], atol=3)


def test_a_picture_finds_the_scene_that_holds_it(gallery, scenes):
    _, corners = edits.paste(scenes["chelsea"], Image.new("RGB", (300, 200)), 0.3, chance())
    [found] = gallery.match(scenes["chelsea"])
    assert found.id == "scene.png"
    np.testing.assert_allclose(found.region, corners, atol=8)


def test_other_pictures_find_nothing(gallery, scenes):
    others = [
        scenes["rocket"],
        Image.new("RGB", (300, 200), "green"),
        Image.new("RGB", (1, 1)),
        Image.new("L", (900, 2)),
    ]
    assert not any(gallery.match(other) for other in [*others, *(picture(1000 + number) for number in range(8))])


def test_a_picture_without_detail_finds_its_plain_copies(gallery):
    assert ids_of(gallery.match(edits.jpeg(BLANK["red.png"].resize((90, 60)), 50))) == ["red.png"]
    assert ids_of(gallery.match(edits.jpeg(Image.linear_gradient("L").rotate(90)))) == ["fade.png"]


def test_filters_and_ids(gallery, scenes):
    assert ids_of(gallery.match(scenes["coffee"], where={"shelf": "drinks"})) == ["coffee.png"]
    assert not gallery.match(scenes["astronaut"], where={"shelf": "drinks"})
    assert not gallery.match(BLANK["red.png"], where={"shelf": "drinks"})
    assert not gallery.match(id="coffee.png")


@pytest.mark.parametrize("shared", SHARED)
def test_a_shared_overlay_is_no_match(tmp_path, scenes, shared):
    photos = [ImageOps.fit(photo, (400, 270)) for photo in scenes.values()]
    with Index.create(tmp_path / "index", descriptors=["keypoints"]) as index:
        index.add_many((str(number), SHARED[shared](photo, None, chance())) for number, photo in enumerate(photos))
        assert not any(index.match(id=id) for id in index.ids())
        assert ids_of(index.match(photos[1])) == ["1"]


def test_pages_with_other_text_are_no_match(tmp_path):
    letterhead = written(Image.new("RGB", (600, 800), "white"), (40, 30), "ACME Trading Company", 44)
    texts = ("\n".join(edits.words(chance(100 * page + line), 8) for line in range(24)) for page in range(3))
    pages = [written(letterhead, (40, 120), text, 22) for text in texts]
    with Index.create(tmp_path / "index", descriptors=["keypoints"]) as index:
        index.add_many((str(number), page) for number, page in enumerate(pages))
        assert ids_of(index.match(edits.jpeg(pages[1].rotate(3, Image.Resampling.BICUBIC)))) == ["1"]
        assert not index.match(id="0")


def test_matches_follow_changes_and_come_best_first(tmp_path, scenes):
    coffee = scenes["coffee"]
    with Index.create(tmp_path / "index", descriptors=["keypoints", "kdeh-hue"]) as index:
        assert not index.match(coffee)
        index.add_many({"crop": coffee.crop((150, 50, 350, 190)), "whole": coffee, "other": scenes["rocket"]})
        assert ids_of(index.match(coffee)) == ["whole", "crop"]
        assert ids_of(index.match(coffee, k=1)) == ["whole"]
        assert ids_of(index.match(id="crop")) == ["whole"]
        index.remove("whole")
        assert ids_of(index.match(coffee)) == ["crop"]
        assert set(index.search(coffee).weights) == {"kdeh-hue"}


def test_what_cant_be_matched_is_refused_with_the_remedy(empty, gallery, on_backend):
    with pytest.raises(InputError, match="--also keypoints"):
        on_backend(empty).match(picture(0))
    with pytest.raises(InputError, match="exactly one"):
        gallery.match(picture(0), id="coffee.png")
    with pytest.raises(InputError, match="preset"):
        gallery.match(picture(0), preset="color")
