"""Descriptors from other packages, missing extras, and clusters."""

import os
import signal
import sys

import numpy as np
import pytest
from PIL import Image

from cbir_faiss import Index, InputError, MissingExtraError
from tests.support import picture, save

PLUGIN = """
import os
from cbir_faiss.descriptors.base import Histogram

class Fragile(Histogram):
    @property
    def size(self):
        return 3

    def describe(self, picture):
        height, width, _ = picture.rgb.shape
        if height == 10:
            os._exit(1)
        if height == 20:
            raise ValueError("too flat")
        return picture.rgb.mean(axis=(0, 1)) * (float("nan") if height == 30 else 1)
"""


def test_a_plugin_s_faults_and_crashes_cost_only_their_own_images(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(PLUGIN)
    (tmp_path / "fragile-1.dist-info").mkdir()
    (tmp_path / "fragile-1.dist-info/METADATA").write_text("Name: fragile\nVersion: 1\n")
    (tmp_path / "fragile-1.dist-info/entry_points.txt").write_text(
        "[cbir_faiss.descriptors]\nfragile = fragile:Fragile\n"
    )
    for number in range(230):
        save(tmp_path / f"photos/{number:03}.bmp", number)
    for height in (10, 20, 30):
        Image.new("RGB", (96, height), "red").save(tmp_path / f"photos/1{height}.bmp")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        index = Index.build(tmp_path / "photos", tmp_path / "index", descriptors=["fragile"], workers=2)
        assert index.search(picture(200))[0].id == "200.bmp"
    reasons = dict(index.report.skipped)
    assert (len(index), sorted(reasons)) == (227, ["110.bmp", "120.bmp", "130.bmp"])
    assert "crashed" in reasons["110.bmp"] and "too flat" in reasons["120.bmp"] and "NaN" in reasons["130.bmp"]
    without_plugin = Index.open(tmp_path / "index")
    assert len(without_plugin.search(id="200.bmp")) == 20
    with pytest.raises(InputError, match='"fragile"'):
        without_plugin.search(picture(200))


def test_a_missing_extra_is_named(photos, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(MissingExtraError, match=r"\[postgres\]"):
        Index.open("postgresql://localhost/any")
    with pytest.raises(MissingExtraError, match=r"\[dask\]"):
        Index.build(photos, tmp_path / "index", scheduler="tcp://127.0.0.1:1")


def test_a_cluster_builds_the_same_index_though_a_worker_is_killed(library, tmp_path):
    distributed = pytest.importorskip("distributed", reason='needs the "dask" extra')
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            **settings,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill_midway(done, total):
            if done > total / 3 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        photos = library.store.folder.parent / "photos/group0"
        index = Index.build(
            photos, tmp_path / "index", prefix="group0", scheduler=cluster.scheduler_address, progress=kill_midway
        )
    assert (len(index), index.report.skipped, victims) == (500, [], [])
    for id in index.ids():
        np.testing.assert_equal(index.features(id), library.features(id))
