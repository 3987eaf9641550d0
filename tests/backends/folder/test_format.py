"""An index of each released format must keep opening, whole. Never make these fixtures again: add one."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from cbir_faiss import Index
from cbir_faiss.ingest import workers
from tests.support import ids_of


def unpack(number, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format-{number}"), tmp_path / "home")


def format_of(home):
    with closing(sqlite3.connect(home / "index/catalog.sqlite")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.fixture
def home(tmp_path):
    return unpack(1, tmp_path)


def assert_whole(index):
    assert index.verify().problems == []
    assert index.ids() == ["a.png", "added", "sub/b.png", "sub/é.png"]
    expected = {"folder": "", "width": 72, "height": 48, "brand": "acme", "price": 9.5}
    assert {key: value for key, value in index.metadata("a.png").items() if key != "bytes"} == expected
    assert index.features("a.png")["mine"] == pytest.approx([0.6, 0.8])
    assert ids_of(index.search(id="a.png", preset="hue", where={"tags": "y"})) == ["added"]
    assert all(index.thumbnail(id) for id in index.ids())


def test_format_1_opens_whole_and_reading_leaves_it_alone(home):
    assert_whole(Index.open(home / "index"))
    assert format_of(home) == 1


def test_format_1_migrates_at_its_first_write_and_gains_facts_without_decoding(home, monkeypatch):
    reader = Index.open(home / "index")
    assert_whole(reader)
    reader.update_metadata("sub/b.png", {"bytes": "mine"})
    assert format_of(home) == 2
    monkeypatch.setattr(workers, "describe_files", None)
    assert Index.build(home / "photos", home / "index").report.unchanged == 3
    assert_whole(reader)
    size = (home / "photos/a.png").stat().st_size
    assert [reader.metadata(id)["bytes"] for id in ("a.png", "sub/b.png")] == [size, "mine"]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_during_the_migration_leaves_format_1(home):
    script = (
        "import os, sys\nfrom cbir_faiss import Index\n"
        "with Index.open(sys.argv[1]).store.writing() as writer:\n"
        "    writer.connection.execute('PRAGMA cache_size = 1')  # so that the changes reach the log\n"
        "    writer.delete('a.png')\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, home / "index"], check=False).returncode == -signal.SIGKILL
    assert format_of(home) == 1
    assert_whole(Index.build(home / "photos", home / "index"))
    assert format_of(home) == 2


def test_format_2_opens_whole(tmp_path):
    """It has been compacted, and has an excluded file, a retained one, and a fact that the user has overridden."""
    home = unpack(2, tmp_path)
    index = Index.open(home / "index")
    assert (index.verify().problems, index.ids()) == ([], ["a.png", "added", "shot.jpg"])
    assert index.features("a.png")["mine"] == pytest.approx([0.6, 0.8])
    assert ids_of(index.search(id="a.png", where={"camera": "mine", "taken": "2024-06-01T14:30:05"})) == ["shot.jpg"]
    assert index.update_metadata("shot.jpg", {"camera": None})["camera"] == "Model One"
    (home / "gone.png").rename(home / "photos/back.png")
    report = Index.build(home / "photos", home / "index").report
    assert (report.added, report.unchanged, report.exclude) == (1, 2, ["draft.*"])
    assert (index.metadata("back.png")["sku"], index.features("back.png")["mine"].tolist()) == ("g", [0, 1])


def test_descriptors_give_the_values_that_were_stored(home):
    """If this fails for a descriptor that was changed on purpose, raise its version."""
    index = Index.open(home / "index")
    for id in ("a.png", "sub/b.png", "sub/é.png"):
        stored = index.features(id)
        for name, vector in index.extract(home / "photos" / id).items():
            assert np.abs(vector - stored[name]).sum() < 0.005 * np.abs(vector).sum(), name
