"""The 8-bit copies bound the true distances, so they never change a search's hits."""

import numpy as np
import pytest

from cbir_faiss import Index
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors import coarse
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec
from tests.support import picture


@pytest.mark.parametrize("spread", [0.02, 1, 1e5], ids=["sparse", "ordinary", "nearly even"])
def test_bounds_hold_for_any_histograms_and_shares(spread):
    random, sizes = np.random.default_rng(0), {"a": 300, "between": 5, "b": 20}
    row_format = RowFormat({name: Spec(type="vectors", size=n, metric="intersection") for name, n in sizes.items()})
    features = ({name: random.dirichlet([spread] * size) for name, size in sizes.items()} for _ in range(400))
    rows = np.array([row_format.pack(each, tuple(sizes)) for each in features])
    for query in rows[:20]:
        shares = Weighting(row_format, {"a": random.random(), "b": random.random() ** 4}).histograms
        true = sum(share * column.distances(column.of(rows), column.of(query)) for column, share in shares)
        copy = coarse.CoarseCopy(shares, rows)
        lower = copy.bounds(query).lower
        assert (lower <= true).all()
        assert np.corrcoef(lower, true)[0, 1] > 0.9 or spread > 1
        closest, beyond = copy.closest(query, np.arange(400), 30)
        assert np.delete(true, closest).min() >= beyond


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exact": True},
        {"preset": "shape", "k": 70},
        {"where": {"brand": "zed"}, "exact": True},
        {"group_by": "folder"},
        {"weights": {"moments-a": 1, "kdeh-hsv": 1}, "exact": True},
    ],
    ids=str,
)
def test_hits_are_the_same_with_and_without_copies(library, queries, options, tmp_path, monkeypatch):
    library.backup(tmp_path / "index")
    with Index.open(tmp_path / "index") as index:
        index.add_many((f"new/{number}", picture(5000 + number, number), {"brand": "zed"}) for number in range(10))
        index.remove_many(index.ids()[::40])
        monkeypatch.setattr(coarse, "MOST_BYTES", 0)
        without = index.search_many(queries[:25], **options)
        monkeypatch.undo()
        monkeypatch.setattr(coarse, "FEWEST_READS", 0)
        assert index.search_many(queries[:25], **options) == without
        with index.store.snapshot() as snapshot:
            assert snapshot.cache.ann.coarse._copies


def test_exact_is_exact_under_weights_that_never_recur(library, truth, queries, monkeypatch):
    monkeypatch.setattr(coarse, "FEWEST_READS", 0)
    random = np.random.default_rng(0)
    for query in queries[:15]:
        weights = {name: random.random() for name in ("chroma", "kdeh-rg", "edge-layout")}
        assert truth.recall(library.search(query, weights=weights, exact=True), query, weights) == 1
