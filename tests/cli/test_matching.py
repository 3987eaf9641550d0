import json
import shutil

import pytest
from PIL import Image
from skimage import data

HOSTILE = "<b>\x1b[2J.png"


@pytest.fixture
def library(run, tmp_path):
    (tmp_path / "in").mkdir()
    coffee = Image.fromarray(data.coffee())
    coffee.save(tmp_path / "in" / HOSTILE, compress_level=1)
    coffee.reduce(2).save(tmp_path / "in" / "small.jpg")
    coffee.crop((200, 100, 500, 300)).save(tmp_path / "crop.jpg")
    Image.fromarray(data.chelsea()).save(tmp_path / "cat.jpg")
    run("build", "in", "-o", "index", "--descriptors", "kdeh-hue")
    return tmp_path


def test_match_prints_a_line_for_each_query_and_outlines_the_regions(run, library):
    assert "--also keypoints" in run("match", "index", "crop.jpg", status=1).err
    run("build", "in", "-o", "index", "--also", "keypoints")
    printed = run("match", "index", "crop.jpg", "cat.jpg", "--id", "small.jpg", "--json", "--html", "page.html")
    crop, cat, small = map(json.loads, printed.out.splitlines())
    assert {hit["id"] for hit in crop["hits"]} == {HOSTILE, "small.jpg"} and crop["query_size"] == [300, 200]
    assert cat["hits"] == [] and [hit["id"] for hit in small["hits"]] == [HOSTILE]
    page = (library / "page.html").read_text()
    assert page.count("<polygon") == 12 and "&lt;b&gt;" in page and "<b>" not in page
    shutil.rmtree(library / "in")
    out = run("match", "index", "crop.jpg", "cat.jpg", "--where", "width=600", "--html", "page.html").out
    assert "No match for cat.jpg" in out and "small.jpg" not in out and "\x1b" not in out
    assert "its file has gone" in (library / "page.html").read_text()


def test_duplicates_tells_relations_space_and_what_is_new(run, library):
    report = json.loads(run("duplicates", "index", "--json").out)
    assert report["groups"] == [[HOSTILE, "small.jpg"]] and report["verified"]
    assert report["members"][0][1]["relation"] == "smaller"
    assert report["frees"] == (library / "in" / "small.jpg").stat().st_size
    assert "not verified" in run("duplicates", "index", "--weight", "kdeh-hue", "--threshold", "0.2").out

    (library / "card").mkdir()
    for name in ("crop.jpg", "cat.jpg"):
        shutil.move(library / name, library / "card")
    (library / "in" / "small.jpg").unlink()
    printed = run("duplicates", "index", "--folder", "card", "--html", "page.html")
    assert "already has 1" in printed.out and "New: card/cat.jpg" in printed.out and "Left out small.jpg" in printed.err
    assert (library / "page.html").read_text().count("<img") == 2
