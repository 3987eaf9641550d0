"""The cosine terms of the rescaled query, and indexes from before them."""

import shutil

import numpy as np
import pytest

from cbir_faiss import Index
from cbir_faiss.ann import fast_scan
from cbir_faiss.ann.interface import Allowed
from cbir_faiss.ann.projection import COSINES, Projection
from cbir_faiss.ann.rescaling import Cosines, lift, rescale
from cbir_faiss.backends.folder import maintenance
from tests.support import picture


def test_the_inner_product_is_a_constant_less_the_weighted_distance():
    random = np.random.default_rng(0)
    points, (query, weights, *terms) = random.normal(size=(50, 7)).astype(np.float32), 2 * random.random((4, 7), "f")
    cosines, apart = Cosines(*terms), points - query
    distances = (apart**2 + cosines.amplitudes * (1 - np.cos(cosines.frequencies * apart))) @ weights
    products = lift(points, cosines) @ rescale(query, weights, cosines)
    assert products + distances == pytest.approx((query**2 + cosines.amplitudes) @ weights, abs=1e-4)


def without_cosines(columns, projection):
    return Projection(columns, {name: array for name, array in projection.arrays.items() if name != COSINES})


@pytest.mark.parametrize("fewest_for_ivf", [10**6, 1000], ids=["flat", "IVF"])
def test_files_without_cosines_serve_until_a_write_retrains_them(
    library, truth, queries, tmp_path, monkeypatch, fewest_for_ivf
):
    def terms():
        with index.store.snapshot() as snapshot:
            return snapshot.cache.ann.holding(["chroma"]).index.pq.dsub, snapshot.select().has_cosines

    monkeypatch.setattr(fast_scan, "FEWEST_FOR_IVF", fewest_for_ivf)
    index, train = Index.open(shutil.copytree(library.store.folder, tmp_path / "index")), Projection.train
    with monkeypatch.context() as patch:
        patch.setattr(Projection, "train", lambda columns, sample: without_cosines(columns, train(columns, sample)))
        with index.store.writing() as writer:
            writer.header.ann = None
        patch.setattr(maintenance, "is_due", lambda *_: False)
        with index.store.writing() as writer:
            writer.header.ann = writer.header.ann.model_copy(update={"cosines": False})
    weights = index.info()["presets"]["similar"]["weights"]
    assert np.mean([truth.recall(index.search(query), query, weights) for query in queries[:20]]) >= 0.99
    assert terms() == (2, False)
    index.add("new", picture(1))
    assert terms() == (4, True)


def test_the_cosine_term_brings_the_best_hit_of_a_recolored_picture_forward(library, truth, monkeypatch):
    weights = library.info()["presets"]["similar"]["weights"]
    queries = [library.extract(picture(number, number % 40)[..., ::-1].copy()) for number in range(80)]
    with library.snapshot() as snapshot:
        columns, slots = [snapshot.row_format.columns[name] for name in weights], snapshot.select().slots
        rows, asked = snapshot.read(slots), np.array([snapshot.row_format.pack(q, tuple(weights)) for q in queries])
        best = snapshot.find([min(truth.ids, key=truth.distances(query, weights).get) for query in queries])

    def mean_rank():
        index = fast_scan.FastScanIndex.train(columns, rows, slots)
        index.add(rows)
        found = np.array(list(index.candidates(weights, asked, len(rows), Allowed(None, len(rows)))))
        return (found == best[:, None]).argmax(axis=1).mean()

    with_term = mean_rank()
    monkeypatch.setattr("cbir_faiss.ann.projection.STEEPENING", 0)
    assert with_term < 0.75 * mean_rank()
