"""The command line in scripts: filters, formats, standard input and whole folders."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cbir_faiss import Index
from tests.support import SMALL, picture

SHEET = {
    "a/0.png": {"sku": "s1", "added": "2024-03-01", "in_stock": True, "note": "=1+1"},
    "a/1.png": {"sku": "s1", "added": "2024-07-01", "in_stock": False, "price": -2},
    "a/2.png": {"sku": "s2", "price": 15},
}


@pytest.fixture
def shop(photos, tmp_path):
    with Index.build(photos, tmp_path / "shop", descriptors=SMALL, metadata=SHEET) as index:
        yield index


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (["sku!=s1", "sku=*"], ["a/2.png"]),
        (["sku!=s1", "sku!=s2", "folder=a"], ["a/3.png"]),
        (["sku!=*", "folder=a"], ["a/3.png"]),
        (["added=2024-01-01..2024-06-01"], ["a/0.png"]),
        (["added>=2024-06-01"], ["a/1.png"]),
        (["in_stock=True"], ["a/0.png"]),
        (["price = 10 .. 20"], ["a/2.png"]),
    ],
)
def test_filters(run, shop, filters, expected):
    printed = run("query", "shop", "--id", "b/4.png", "--format", "ids", *(f"--where={each}" for each in filters))
    assert sorted(printed.out.split()) == expected


@pytest.mark.parametrize(
    "text", ["price=12,50..20", "price=>5", "price==15", "price<>5", "price~5", "added>June", "=5"]
)
def test_a_filter_that_is_not_understood_is_an_error(run, shop, text):
    assert run("query", "shop", "--id", "b/4.png", "--where", text, status=1).err.count("\n") == 1


def test_paths_and_ids_can_be_piped(run, shop, photos, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((photos / "a/1.png").read_bytes())))
    assert run("query", "shop", "-", "-k", "1", "--format", "paths", "-0").out == f"{photos / 'a/1.png'}\0"
    (photos / "a/1.png").rename(photos / "a/two\nlines.png")
    Index.build(photos, "shop")
    assert "--null" in run("query", "shop", "--id", "a/0.png", "--format", "ids", status=1).err


def test_a_folder_is_a_query_and_a_broken_file_stops_nothing(run, shop, photos):
    (photos / "a/1b.png").write_bytes(b"broken")
    printed = run("query", "shop", photos / "a", "-k", "1", "--json")
    assert [json.loads(line)["hits"][0]["id"] for line in printed.out.splitlines()] == [f"a/{n}.png" for n in range(4)]
    assert "1b.png" in printed.err


def test_text_stays_text_in_csv(run, shop):
    shop.add("@sum", picture(0, 0))
    printed = run("query", "shop", "--id", "b/4.png", "--format", "csv")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(printed.out))}
    assert (rows["a/0.png"]["note"], rows["a/1.png"]["price"], rows["'@sum"]["query"]) == ("'=1+1", "-2", "b/4.png")


def test_every_items_hits_go_to_a_file(run, shop):
    run("neighbors", "shop", "-o", "out.jsonl", "-k", "2", "--group-by", "sku")
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [line["query"] for line in lines] == shop.ids()
    assert [hit["id"] for hit in lines[0]["hits"]] == [hit.id for hit in shop.search(id="a/0.png", k=2, group_by="sku")]
    run("neighbors", "shop", "-o", "out.csv", "-k", "3", "--of", "folder=b")
    before = Path("out.csv").read_text()
    assert len(before.splitlines()) == 1 + 4 * 3
    run("neighbors", "shop", "-o", "out.csv", "--group-by", "nothing", status=1)
    assert (Path("out.csv").read_text(), list(Path().glob("*.partial"))) == (before, [])


def test_a_matrix_is_saved_with_its_ids(run, shop):
    run("matrix", "shop", "kdeh-hue", "-o", "hues.npz")
    with np.load("hues.npz") as saved:
        assert saved["ids"].tolist() == shop.ids()
        np.testing.assert_array_equal(saved["vectors"], shop.matrix("kdeh-hue"))


def test_the_demos_last_command_works_as_typed(tmp_path):
    script, bare = Path(sys.executable).with_name("cbir-faiss"), {**os.environ, "PATH": os.defpath}
    printed = subprocess.run([script, "demo", "-o", "my demo"], cwd=tmp_path, env=bare, capture_output=True, text=True)
    command = shlex.split(printed.stdout.rpartition("browse with: ")[2])
    assert command[1:] == ["serve", "my demo/demo.cbir"]
    subprocess.run([*command, "--help"], cwd=tmp_path, env=bare, check=True, capture_output=True)
