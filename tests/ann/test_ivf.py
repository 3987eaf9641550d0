"""The FAISS structure of large collections, on a small one."""

import os
import shutil

import numpy as np
import pytest

from cbir_faiss import Index
from cbir_faiss.ann import fast_scan, groups, ivf
from tests.support import BruteForce, picture


@pytest.fixture(params=["mapped", "in FAISS's own lists, as 0.1.0 wrote them"])
def large(library, tmp_path, monkeypatch, request):
    monkeypatch.setattr(groups, "LARGE", 1000)
    monkeypatch.setattr(fast_scan, "FEWEST_FOR_IVF", 1000)
    monkeypatch.setattr(ivf, "SCANNED_PER_CANDIDATE", 5)  # or every list would be scanned
    index = Index.open(shutil.copytree(library.store.folder, tmp_path / "index"))
    with monkeypatch.context() as patch, index.store.writing() as writer:
        if request.param != "mapped":
            patch.setattr(ivf, "freeze", lambda index: None)
        writer.header.ann = None
    return index


def test_ivf_lists_keep_the_recall_under_weights_filters_and_changes(large, queries):
    large.add_many((f"new/{number}", picture(3000 + number, number % 50)) for number in range(100))
    large.remove_many(large.ids()[::20])
    with large.store.snapshot() as snapshot:
        ann = snapshot.cache.ann
        assert ann.header.covered == 2100 > ann.header.trained_at
        assert ann.holding(["chroma"]).index.nlist > 100
    truth, random = BruteForce(large), np.random.default_rng(0)
    presets = [preset["weights"] for name, preset in large.info()["presets"].items() if name != "hierarchical"]
    group = [id for id in truth.ids if id.startswith(("group1", "group2"))]
    recalls = []
    for number, query in enumerate(queries):
        weights = {name: random.random() for name in presets[number % len(presets)]}
        recalls.append(truth.recall(large.search(query, weights=weights), query, weights))
        filtered = large.search(query, weights=weights, where={"folder": ["group1", "group2"]})
        recalls.append(truth.recall(filtered, query, weights, among=group))
    assert np.mean(recalls) >= 0.99
    assert large.search(picture(3001, 1))[0].id == "new/1"


def test_codes_cut_under_an_open_index_are_made_again(large, queries):
    before = large.search(queries[0])
    for path in large.store.folder.glob("*.faiss"):
        os.truncate(path, 100)
    assert large.search(queries[0]) == before
