"""An index of each released format must keep opening, whole. Never make these fixtures again: add one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from cbir_faiss import Index
from tests.support import ids_of


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "home")


def test_format_1_opens_whole(home):
    index = Index.open(home / "index")
    assert index.verify().problems == []
    assert index.ids() == ["a.png", "added", "sub/b.png", "sub/é.png"]
    assert index.metadata("a.png") == {"folder": "", "width": 72, "height": 48, "brand": "acme", "price": 9.5}
    assert index.features("a.png")["mine"] == pytest.approx([0.6, 0.8])
    assert ids_of(index.search(id="a.png", preset="hue", where={"tags": "y"})) == ["added"]
    assert all(index.thumbnail(id) for id in index.ids())
    assert Index.build(home / "photos", home / "index").report.unchanged == 3


def test_descriptors_give_the_values_that_were_stored(home):
    """If this fails for a descriptor that was changed on purpose, raise its version."""
    index = Index.open(home / "index")
    for id in ("a.png", "sub/b.png", "sub/é.png"):
        stored = index.features(id)
        for name, vector in index.extract(home / "photos" / id).items():
            assert np.abs(vector - stored[name]).sum() < 0.005 * np.abs(vector).sum(), name
