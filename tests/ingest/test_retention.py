"""Everyday histories of files, none of which may lose or misplace what the user gave."""

import shutil
import sqlite3
from contextlib import closing
from random import Random

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from cbir_faiss import DamagedIndexError, Index
from tests.support import picture, save

BUILT_IN = {"folder", "width", "height", "bytes"}
A = ({"sku": "a"}, [1, 0, 0])
NOTHING = ({}, None)


class Library:
    """The folders `main` and `other` in one index. In `main`, nas/a.png and nas/b.png have metadata and vectors."""

    def __init__(self, root):
        self.root = root
        for seed, name in enumerate(["main/nas/a.png", "main/nas/b.png", "main/local.png", "other/o.png"]):
            save(root / name, seed)
        rows = {"nas/a.png": {"sku": "a"}, "nas/b.png": {"sku": "b"}}
        self.index = Index.build(
            root / "main", root / "index", descriptors=["copy-color", "copy-structure"], metadata=rows
        )
        self.index.add_vectors("mine", np.eye(3)[:2], list(rows))

    def build(self, *folders, **options):
        for folder in folders or ["main"]:
            prefix = "" if folder == "main" else folder
            with Index.build(self.root / folder, self.root / "index", prefix=prefix, **options) as index:
                report = index.report
        return report

    def move(self, old, new):
        (self.root / old).replace(self.root / new)

    def copy(self, old, new):
        shutil.copy(self.root / old, self.root / new)

    def given(self, id):
        vector = self.index.features(id).get("mine")
        own = {key: value for key, value in self.index.metadata(id).items() if key not in BUILT_IN}
        return own, None if vector is None else vector.tolist()


@pytest.fixture
def home(tmp_path):
    library = Library(tmp_path)
    yield library
    assert library.index.verify().problems == []


def test_a_drive_that_was_away_loses_nothing(home):
    home.move("main/nas", "away")
    assert (home.build().retained, home.index.ids()) == (2, ["local.png"])
    home.build(also=["kdeh-hue"])  # the rows change shape meanwhile
    home.move("away", "main/renamed")
    assert home.build().restored == 2
    assert [home.given(f"renamed/{name}.png") for name in "ab"] == [A, ({"sku": "b"}, [0, 1, 0])]


@pytest.mark.parametrize("there", [("main", "other"), ("other", "main")])
@pytest.mark.parametrize("back", [("main", "other"), ("other", "main")])
def test_a_file_moves_between_prefixes_and_back_with_its_latest_metadata(home, there, back):
    home.move("main/nas/a.png", "other/x.png")
    home.build(*there)
    assert home.given("other/x.png") == A
    home.index.update_metadata("other/x.png", {"sku": "new"})
    home.move("other/x.png", "main/nas/a.png")
    home.build(*back)
    assert home.given("nas/a.png") == ({"sku": "new"}, A[1])


def test_a_copy_inherits_when_its_original_goes_and_the_original_may_still_return(home):
    home.copy("main/nas/a.png", "main/copy.png")
    home.build(metadata={"copy.png": {"album": "best"}})
    assert home.given("copy.png") == ({"album": "best"}, None)
    home.move("main/nas", "away")
    home.build()
    assert home.given("copy.png") == ({"sku": "a", "album": "best"}, A[1])
    home.move("away", "main/nas")
    home.build()
    assert home.given("nas/a.png") == A


def test_identical_pictures_of_different_items_never_mix(home):
    home.copy("main/nas/a.png", "main/twin.png")
    home.build(metadata={"twin.png": {"sku": "twin"}, "nas/a.png": {"color": "red"}})
    home.move("main/nas", "away")
    home.build()
    assert home.given("twin.png") == ({"sku": "twin"}, A[1])
    home.move("away", "main/nas")
    home.move("main/twin.png", "twin.png")  # so that the return looks like a rename
    home.build()
    assert home.given("nas/a.png")[0] == {"sku": "a", "color": "red"}
    home.move("twin.png", "main/twin.png")
    home.build()
    assert home.given("twin.png")[0] == {"sku": "twin"}


def test_metadata_goes_back_to_its_own_file_before_a_new_copy(home):
    home.move("main/nas", "away")
    home.build()
    home.move("away", "main/nas")
    home.copy("main/nas/a.png", "main/0 copy.png")
    home.build()
    assert (home.given("nas/a.png"), home.given("0 copy.png")[0]) == (A, {})


def test_another_picture_under_a_vanished_name_gets_nothing(home):
    home.move("main/nas/a.png", "a.png")
    home.build()
    save(home.root / "main/nas/a.png", 50)
    home.build()
    home.move("a.png", "main/found.png")
    home.build()
    assert (home.given("nas/a.png"), home.given("found.png")) == (NOTHING, A)


def test_files_that_were_renumbered_while_away_keep_their_own(home):
    home.move("main/nas", "away")
    home.build()
    home.move("away/a.png", "away/c.png")
    home.move("away/b.png", "away/0.png")
    save(home.root / "away/b.png", 50)
    home.move("away", "main/nas")
    home.build()
    assert [home.given(f"nas/{name}.png")[0] for name in "0bc"] == [{"sku": "b"}, {}, {"sku": "a"}]


@pytest.mark.parametrize("interim", [{}, {"sku": "interim"}])
def test_a_vanished_picture_may_return_over_the_one_that_took_its_name(home, interim):
    home.move("main/nas/a.png", "a.png")
    home.build()
    save(home.root / "main/nas/a.png", 50)
    home.build(metadata={"nas/a.png": interim})
    home.move("a.png", "main/nas/a.png")
    home.build()
    assert home.given("nas/a.png") == A
    save(home.root / "main/nas/a.png", 50)
    home.build()
    assert home.given("nas/a.png")[0] == (interim or A[0])  # with nothing of its own, it counts as an edit


def test_a_picture_that_was_saved_again_while_away_keeps_its_metadata(home):
    home.move("main/nas/a.png", "a.png")
    home.build()
    Image.fromarray(picture(0) | 1).save(home.root / "main/nas/a.png")
    home.build()
    assert home.given("nas/a.png") == (A[0], None)


@pytest.mark.parametrize("id", ["nas/a.png", "a.png"])
def test_tagging_a_file_loses_nothing_even_if_it_moves_too(home, id):
    tags = PngImagePlugin.PngInfo()
    tags.add_text("Rating", "5")
    (home.root / "main/nas/a.png").unlink()
    Image.fromarray(picture(0)).save(home.root / "main" / id, pnginfo=tags)
    home.build()
    assert home.given(id) == A


def test_undoing_an_edit_brings_back_the_vectors_but_not_older_metadata(home):
    save(home.root / "main/nas/a.png", 50)
    home.build(metadata={"nas/a.png": {"sku": "later"}})
    assert home.given("nas/a.png") == ({"sku": "later"}, None)
    save(home.root / "main/nas/a.png", 0)
    home.build()
    assert home.given("nas/a.png") == ({"sku": "later"}, A[1])


def test_a_file_that_was_overwritten_by_a_move_can_be_recovered(home):
    home.move("main/nas/b.png", "main/nas/a.png")
    home.build()
    save(home.root / "main/recovered.png", 0)
    home.build()
    assert (home.given("nas/a.png")[0], home.given("recovered.png")) == ({"sku": "b"}, A)


def test_a_placeholder_does_not_carry_the_metadata_of_an_item_that_has_its_photo_now(home):
    home.copy("main/nas/a.png", "main/placeholder.png")
    home.build()
    save(home.root / "main/nas/a.png", 50)
    home.build()
    home.copy("main/placeholder.png", "main/next item.png")
    home.build()
    assert home.given("next item.png")[0] == {}


def test_what_the_user_cleared_stays_cleared(home):
    home.index.update_metadata("local.png", {"tag": "x"})
    for old, new in [("main/local.png", "away"), ("away", "main/there.png"), ("main/there.png", "main/local.png")]:
        home.move(old, new)
        home.build()
    assert home.index.update_metadata("local.png", {"other": None})["tag"] == "x"
    home.index.update_metadata("local.png", {"tag": None})
    for old, new in [("main/local.png", "away"), ("away", "main/local.png")]:
        home.move(old, new)
        home.build()
    assert home.given("local.png") == NOTHING


def test_metadata_waits_for_a_file_that_cannot_be_read(home):
    (home.root / "main/late.png").write_bytes(b"still uploading")
    report = home.build(metadata={"late.png": {"sku": "late"}})
    assert report.unmatched_metadata == ["late.png"]
    assert "metadata is kept" in report.skipped[0].reason
    save(home.root / "main/late.png", 60)
    home.build()
    assert home.given("late.png")[0] == {"sku": "late"}


def test_exclusions_are_remembered_and_lose_nothing(home):
    assert home.build(exclude=["nas/"]).removed == 2
    assert home.build(exclude=["local.*"]).exclude == ["nas/", "local.*"]
    assert (home.build().total, home.build("other").exclude) == (0, [])
    assert home.build(clear_excludes=True).added == 3
    assert home.given("nas/a.png") == A


def test_only_purge_discards(home):
    home.move("main/nas", "away")
    home.build()
    assert (home.index.purge(), home.index.purge()) == (2, 0)
    home.move("away", "main/nas")
    home.build()
    assert home.given("nas/a.png") == NOTHING


def test_altered_retained_metadata_is_never_given_back(home):
    home.move("main/nas", "away")
    home.build()
    with closing(sqlite3.connect(home.root / "index/catalog.sqlite")) as connection, connection:
        connection.execute("""UPDATE retained SET metadata = '{"sku":"z"}'""")
    home.move("away", "main/nas")
    with pytest.raises(DamagedIndexError, match="purge"):
        home.build()
    home.index.purge()
    assert home.build().added == 2


@pytest.mark.parametrize("seed", range(3))
def test_metadata_follows_a_picture_through_random_moves(home, seed):
    random, place, sku = Random(seed), "main/nas/a.png", "a"
    (home.root / "away").mkdir()
    for step in range(12):
        place, earlier = f"{random.choice(['main', 'other', 'other', 'away'])}/{random.randrange(2)}.png", place
        home.move(earlier, place)
        home.build(*random.sample(["main", "other"], 2))
        if not place.startswith("away"):
            id = place.removeprefix("main/")
            assert home.given(id) == ({"sku": sku}, A[1])
            sku = home.index.update_metadata(id, {"sku": step})["sku"]
