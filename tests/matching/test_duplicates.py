"""Keeping only the first of each group of `duplicates` loses no picture."""

import io
import os

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from benchmarks.copies import COPIES, NEAR_MISSES, cut_out, saved, written
from benchmarks.edits import jpeg
from cbir_faiss import Index, InputError
from cbir_faiss.matching.duplicates.grouping import gather
from tests.support import picture


@pytest.fixture
def indexed(tmp_path):
    """A function that writes files, the first of them the newest, and indexes them."""

    def build(files, **options):
        (tmp_path / "in").mkdir(exist_ok=True)
        for age, (name, content) in enumerate(files.items()):
            (tmp_path / "in" / name).write_bytes(content)
            os.utime(tmp_path / "in" / name, (1e9 - age, 1e9 - age))
        return Index.build(tmp_path / "in", tmp_path / "index", descriptors=["kdeh-hue"], workers=1, **options)

    return build


def png(image):
    return saved(image, "PNG", compress_level=1)


def relations(report):
    return [{member.id: member.relation for member in group} for group in report.groups]


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_every_kind_of_copy_comes_behind_its_original(indexed, scenes, name):
    random = np.random.default_rng(0)
    copies = {f"{kind}.jpg": copy(scenes[name], random) for kind, copy in COPIES.items()}
    original = png(scenes[name]) if name == "coffee" else jpeg(scenes[name], 97)
    [group] = relations(indexed({"z.png": original, "other.png": png(scenes["rocket"]), **copies}).duplicates_report())
    assert next(iter(group.items())) == ("z.png", "keep") and group.keys() == {"z.png", *copies}
    named = ("enlarged", "turned", "mirrored", "dimmed")
    assert [group[f"{kind}.jpg"] for kind in named] == list(named)
    assert [group[f"{kind}.jpg"] for kind in ("resized", "border", "crop to 50%", "WebP")] == [
        "smaller",
        "bordered",
        "crop",
        "recompressed",
    ]


@pytest.mark.parametrize("kind", NEAR_MISSES)
def test_near_misses_stay_apart_and_keep_their_own_copies(indexed, scenes, kind):
    first, second = NEAR_MISSES[kind](scenes["chelsea"], np.random.default_rng(1))
    index = indexed({"a.jpg": jpeg(first, 92), "b.jpg": jpeg(second, 92), "b2.jpg": jpeg(second, 70)})
    assert index.duplicates() == [["b.jpg", "b2.jpg"]]


def test_a_file_that_only_takes_more_room_comes_second(indexed, scenes):
    original = jpeg(scenes["coffee"], 75)
    decoded = Image.open(io.BytesIO(original))
    assert indexed({"c.jpg": original, "a.png": png(decoded), "b.jpg": jpeg(decoded, 95)}).duplicates()[0][0] == "c.jpg"


def test_a_cut_out_comes_before_its_flattened_copies(indexed, scenes):
    clear, flat = cut_out(scenes["chelsea"], np.random.default_rng(0))
    assert relations(indexed({"b.png": clear, "a.jpg": flat}).duplicates_report()) == [
        {"b.png": "keep", "a.jpg": "flattened"}
    ]


def test_a_picture_is_not_given_up_for_a_small_whole_or_for_a_captioned_one(indexed, scenes):
    coffee, cat = scenes["coffee"], scenes["chelsea"]
    meme = written(ImageOps.expand(cat, (0, 0, 0, 60), "white"), (10, cat.height + 14), "Is it Monday?", 30)
    files = {
        "small.png": coffee.reduce(2),
        "crop.png": coffee.crop((60, 30, 360, 250)),
        "cat.png": cat,
        "meme.png": meme,
    }
    assert indexed({name: png(image) for name, image in files.items()}).duplicates() == []


def test_small_print_in_a_border_is_part_of_the_picture(indexed, scenes):
    bordered = ImageOps.expand(scenes["coffee"], 30, "white")
    signed = written(bordered, (40, bordered.height - 30), "no. 7", 8)
    assert indexed({"plain.png": png(scenes["coffee"]), "signed.png": png(signed)}).duplicates() == []


def test_a_burst_before_a_plain_wall_stays_apart(indexed, scenes):
    frames = NEAR_MISSES["burst, the camera moves"](ImageOps.expand(scenes["coffee"], 30), np.random.default_rng(0))
    assert indexed({f"{number}.png": png(frame) for number, frame in enumerate(frames)}).duplicates() == []


def test_frames_after_the_first_count(indexed, scenes):
    def pages(second, **options):
        return saved(scenes["coffee"].copy(), "TIFF", save_all=True, append_images=[scenes[second].copy()], **options)

    files = {"a.tif": pages("rocket"), "b.tif": pages("chelsea"), "c.tif": pages("rocket", compression="packbits")}
    [group] = indexed(files | {"d.png": png(scenes["coffee"])}).duplicates()
    assert set(group) == {"a.tif", "c.tif"}


def test_frames_of_a_still_burst_differ_by_their_time(indexed, scenes):
    def shot(fraction, quality):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {36867: "2024:06:01 14:30:05", 37521: fraction}
        return saved(scenes["coffee"], "JPEG", quality=quality, exif=exif.tobytes())

    report = indexed({"a.jpg": shot("10", 95), "b.jpg": shot("35", 95), "c.jpg": shot("10", 60)}).duplicates_report()
    assert report.ids() == [["a.jpg", "c.jpg"]]
    assert report.groups[0][0].date == "2024-06-01T14:30:05"


def test_a_raw_file_and_its_jpeg_are_both_kept(indexed, scenes, monkeypatch):
    for module in ("copies", "look_alikes"):
        monkeypatch.setattr(f"cbir_faiss.matching.duplicates.{module}.is_raw_name", lambda path: path.endswith(".tif"))
    raw = saved(scenes["coffee"], "TIFF")
    index = indexed({"raw-again.tif": raw, "raw.tif": raw, "shot.jpg": jpeg(scenes["coffee"], 95)})
    assert index.duplicates() == [["raw.tif", "raw-again.tif"]]
    assert index.duplicates(0.1, weights={"kdeh-hue": 1}) == [["raw-again.tif", "raw.tif"]]


def test_links_are_no_duplicates_and_files_that_changed_are_left_out(indexed, scenes, tmp_path):
    content, folder = jpeg(scenes["coffee"]), tmp_path / "in"
    indexed(dict.fromkeys(["gone.jpg", "edited.jpg", "spare.jpg", "real.jpg"], content))
    (folder / "a-link.jpg").symlink_to("real.jpg")
    (folder / "z-hard.jpg").hardlink_to(folder / "real.jpg")
    index = indexed({}, metadata={"spare.jpg": {"width": 3, "height": 2}})
    (folder / "gone.jpg").unlink()
    (folder / "edited.jpg").write_bytes(jpeg(scenes["rocket"]))
    steps = []
    report = index.duplicates_report(progress=lambda done, total: steps.append(done / total))
    assert relations(report) == [{"real.jpg": "keep", "spare.jpg": "identical"}]
    assert report.left_out.keys() == {"gone.jpg", "edited.jpg"}
    spare = report.groups[0][1]
    assert (spare.width, spare.height, spare.path, report.frees) == (400, 266, str(folder / "spare.jpg"), len(content))
    assert steps == sorted(steps) and steps[-1] == 1


def test_a_folder_is_compared_without_being_added(indexed, scenes, tmp_path):
    coffee, cat, card = jpeg(scenes["coffee"], 95), scenes["chelsea"], tmp_path / "card"
    index = indexed({"coffee-2.jpg": coffee, "coffee.jpg": coffee, "cat.jpg": jpeg(cat.reduce(2))})
    card.mkdir()
    files = {"same": coffee, "small": jpeg(scenes["coffee"].reduce(2)), "better": jpeg(cat), "broken": b"\xff\xd8\xff"}
    for name, content in (files | dict.fromkeys(["new", "new-2"], jpeg(scenes["rocket"]))).items():
        (card / f"{name}.jpg").write_bytes(content)
    (card / "link.jpg").symlink_to(tmp_path / "in" / "cat.jpg")
    report = index.duplicates_report(folder=card)
    assert report.ids() == [["coffee.jpg", str(card / "same.jpg"), str(card / "small.jpg")]]
    assert report.new == [str(card / f"{name}.jpg") for name in ("better", "new-2", "new")]
    assert report.left_out.keys() == {str(card / "broken.jpg"), str(card / "link.jpg")}
    assert len(index) == 3


def test_added_images_are_compared_by_their_stored_copies(empty, scenes):
    assert empty.duplicates() == []
    coffee = scenes["coffee"]
    empty.add_many({"turned": coffee.rotate(180), "a-small": coffee.reduce(2), "other": scenes["rocket"], "it": coffee})
    report = empty.duplicates_report()
    assert report.ids()[0][0] in ("it", "turned") and set(report.ids()[0]) == {"it", "turned", "a-small"}
    assert report.frees == 0 and "small copies" in report.notes[0]


def test_an_added_image_never_stands_for_a_file(indexed, scenes):
    index = indexed({"file.png": png(scenes["coffee"].reduce(2))})
    index.add("added", scenes["coffee"])
    assert index.duplicates() == []


def test_a_member_must_be_a_copy_of_its_groups_first():
    groups = gather([(1, 2), (2, 3), (3, 4)], lambda a, b: max(a, b) if abs(a - b) == 1 else None)
    assert groups and all(first - spare == 1 for first, spares in groups.items() for spare in spares)


def test_look_alikes_are_marked_and_not_chained(empty, on_backend):
    empty.add_many((f"{step:02}", picture(0, size=(8, 8))) for step in range(30))
    empty.add_vectors("line", np.arange(30.0)[:, None], metric="euclidean")
    report = on_backend(empty).duplicates_report(1.5, weights={"line": 1})
    assert report.groups and max(int(group[-1]) - int(group[0]) for group in report.ids()) <= 2
    assert not report.verified and "not verified" in report.summary()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shortlist": []}, "shortlist"),
        ({"exact": True}, "exact"),
        ({"threshold": -1}, "threshold"),
        ({"threshold": 0.1, "folder": "."}, "no threshold"),
        ({"folder": "nowhere"}, "nowhere"),
    ],
)
def test_options_that_would_be_ignored_are_refused(empty, options, cause):
    with pytest.raises(InputError, match=cause):
        empty.duplicates(**options)


def test_two_shots_of_one_scene_stay_apart(indexed, data):
    shots = {
        f"{number}.jpg": (data / f"photos10k/corel1k/elephants/{number}.jpg").read_bytes() for number in (589, 595)
    }
    assert indexed(shots).duplicates() == []
