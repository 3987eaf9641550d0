import sys
import unicodedata

import pytest

from cbir_faiss.images.names import is_raw_name
from cbir_faiss.images.walk import Exclusions, walk

FILES = ["a.jpg", "b.png", "drafts/c.jpg", "trip/drafts/d.jpg", "trip/e.png", "[2019] Rome/f.jpg", "café/g.jpg"]


def make(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


def listed(root, *exclude):
    return {file.path for file in walk(root, exclude).files}


@pytest.mark.parametrize(
    ("glob", "excluded"),
    [
        ("*.png", "be"),
        ("drafts", "cd"),
        ("drafts/", "cd"),
        ("drafts/*", "c"),
        ("./drafts", "c"),
        ("/drafts/", "c"),
        ("*/drafts/*", "d"),
        ("**/drafts/**", "cd"),
        ("trip/**/*.png", "e"),
        ("[ab].*", "ab"),
        ("[2019] Rome", "f"),
        (unicodedata.normalize("NFD", "café"), "g"),
        ("a.jpg/", ""),
        ("draft", ""),
    ],
)
def test_globs(tmp_path, glob, excluded):
    make(tmp_path, FILES)
    kept = {path for path in FILES if path[-5] not in excluded}
    assert listed(tmp_path, glob) == kept
    assert {path for path in FILES if not Exclusions(tmp_path, [glob]).covers(path)} == kept


def test_bins_snapshots_and_caches_are_passed_over_in_any_case(tmp_path):
    system = ["#Recycle", "@RECYCLE", "$Recycle.bin", "x/#snapshot", "~snapshot", "@Recently-Snapshot", "@EADIR"]
    system += ["RECYCLER/S-1-5-21-1-2-3-500", ".Trash-1000", "Catalog Smart Previews.lrdata", "Catalog.lrcat-data"]
    system += ["My.photoslibrary/resources/derivatives", "Old.PhotoLibrary/Thumbnails"]
    own = [
        "recycled",
        "snapshots",
        "Thumbnails",
        "resources",
        "My.photoslibrary/originals/0",
        "Old.PhotoLibrary/Masters",
    ]
    make(tmp_path, [f"{folder}/a.jpg" for folder in system + own])
    assert listed(tmp_path) == {f"{folder}/a.jpg" for folder in own}
    assert listed(tmp_path / "My.photoslibrary") == {"originals/0/a.jpg"}
    assert listed(tmp_path / "#Recycle") == {"a.jpg"}  # the user named it


def test_pictures_of_other_kinds_are_counted(tmp_path, monkeypatch):
    make(tmp_path, ["a.PSD", "b.jxl", "c.JXL", "d.svg", "e.NEF", "notes.txt", "jpg", "skip/f.svg", "#recycle/g.svg"])
    monkeypatch.setitem(sys.modules, "rawpy", None)
    assert walk(tmp_path, ["skip"]).left_out == {".jxl": 2, ".svg": 1, ".nef": 1}
    assert listed(tmp_path) == {"a.PSD"}


def test_raw_files_are_listed_with_the_extra(tmp_path):
    pytest.importorskip("rawpy")
    make(tmp_path, ["a.CR3", "a.jpg", "b.dng/c.jpg"])
    assert {path: is_raw_name(path) for path in listed(tmp_path)} == {
        "a.CR3": True,
        "a.jpg": False,
        "b.dng/c.jpg": False,
    }


def test_an_excluded_dead_link_is_not_reported(tmp_path):
    (tmp_path / "away").symlink_to(tmp_path / "nowhere")
    assert list(walk(tmp_path).unreadable) == ["away"]
    assert walk(tmp_path, ["away/"]).unreadable == {}
