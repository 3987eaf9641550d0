"""The 8-bit copies bound the true distances, so they never change a search's hits."""

import numpy as np
import pytest

from cbir_faiss import Index
from cbir_faiss.backends.folder import coarse_copies
from cbir_faiss.vectors import coarse
from cbir_faiss.vectors.merging import merge_bins
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec
from tests.support import picture


@pytest.mark.parametrize("most_bytes", [10**6, 400 * 80], ids=["roomy", "cramped"])
@pytest.mark.parametrize("spread", [0.02, 1, 1e5], ids=["sparse", "ordinary", "nearly even"])
def test_bounds_hold_for_any_histograms_and_shares(spread, most_bytes):
    random, sizes = np.random.default_rng(0), {"a": 300, "between": 5, "b": 20}
    row_format = RowFormat({name: Spec(type="vectors", size=n, metric="intersection") for name, n in sizes.items()})
    features = ({name: random.dirichlet([spread] * size) for name, size in sizes.items()} for _ in range(400))
    rows = np.array([row_format.pack(each, tuple(sizes)) for each in features])
    a, _, b = row_format.columns.values()
    for query in rows[::50]:
        share, by_bin = random.random(), random.random(20) ** 4
        true = share * a.distances(a.of(rows), a.of(query)) + b.distances(b.of(rows), b.of(query), by_bin)
        copy = coarse.CoarseCopy(((a, share), (b, tuple(by_bin))), rows[:100], 400, most_bytes)
        copy.fill(rows[:100])
        copy.fill(rows)
        assert copy.codes.nbytes <= most_bytes
        lower = copy.bounds(query, 400).lower
        assert (lower <= true).all()
        assert np.corrcoef(lower, true)[0, 1] > 0.9 or spread > 1 or most_bytes < 10**6
        for closest, beyond in (each for most in (60, 300) for each in copy.closest(query, np.arange(400), 10, most)):
            assert np.delete(true, closest).min() >= beyond


def test_bins_that_rise_and_fall_together_are_merged_and_no_others():
    own, others = np.random.default_rng(0).random((2, 300, 4), np.float32)
    labels, loss = merge_bins([np.hstack([own, 3 * own]), others], most=100)
    assert (labels[:4] == labels[4:8]).all()
    assert (len(set(labels)), loss) == (8, pytest.approx(0, abs=1e-5))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exact": True},
        {"preset": "shape", "k": 70},
        {"where": {"brand": "zed"}, "exact": True},
        {"group_by": "folder"},
        {"weights": {"moments-a": 1, "kdeh-hsv": 1}, "exact": True},
        {"weights": {"kdeh-hue": list(range(20))}},
        {"weights": {"kdeh-hue": [0] * 15 + [3] * 5, "chroma": 1}},
    ],
    ids=str,
)
def test_hits_are_the_same_with_and_without_copies(library, queries, options, tmp_path, monkeypatch):
    library.backup(tmp_path / "index")
    with Index.open(tmp_path / "index") as index:
        index.add_many((f"new/{number}", picture(5000 + number, number), {"brand": "zed"}) for number in range(10))
        index.remove_many(index.ids()[::40])
        monkeypatch.setattr(coarse_copies, "MOST_BYTES", 0)
        without = index.search_many(queries[:25], **options)
        monkeypatch.undo()
        monkeypatch.setattr(coarse_copies, "FEWEST_READS", 0)
        monkeypatch.setattr(coarse_copies, "FILLED_AT_ONCE", 700)
        assert index.search_many(queries[:25], **options) == without
        with index.store.snapshot() as snapshot:
            assert snapshot.cache.coarse._copies


def test_exact_is_exact_under_weights_that_never_recur(library, truth, queries, monkeypatch):
    monkeypatch.setattr(coarse_copies, "FEWEST_READS", 0)
    random = np.random.default_rng(0)
    for query in queries[:15]:
        weights = {name: random.random() for name in ("chroma", "kdeh-rg", "edge-layout")}
        assert truth.recall(library.search(query, weights=weights, exact=True), query, weights) == 1


def copies_of(index):
    with index.store.snapshot() as snapshot:
        return list(snapshot.cache.coarse._copies.values())


def test_a_copy_grows_with_the_index_and_never_serves_other_rows(library, queries, tmp_path, monkeypatch):
    monkeypatch.setattr(coarse_copies, "FEWEST_READS", 0)
    library.backup(tmp_path / "index")
    with Index.open(tmp_path / "index") as index:
        index.search_many(queries[:3], exact=True)
        [copy] = copies_of(index)
        index.add_many((f"new/{number}", picture(5000 + number, number)) for number in range(100))
        assert index.search(picture(5007, 7), exact=True)[0].id == "new/7"
        assert (copies_of(index), copy.filled) == ([copy], 2100)
        index.remove_many(index.ids(limit=700))  # compaction renumbers the slots
        index.store.maintain()
        assert [index.search(picture(5007, 7), exact=True)[0].id for _ in range(3)] == ["new/7"] * 3
        assert copy not in copies_of(index)


def test_rankings_that_take_turns_seldom_displace_each_others_copies(library, queries, monkeypatch):
    made, make = [], coarse_copies.CoarseCopy
    monkeypatch.setattr(coarse_copies, "CoarseCopy", lambda *arguments: made.append(1) or make(*arguments))
    monkeypatch.setattr(coarse_copies, "FEWEST_READS", 0)
    monkeypatch.setattr(coarse_copies, "MOST_BYTES", 2200 * 64)
    with Index.open(library.store.folder) as index:
        for query in queries[:30]:
            for name in ("edge-layout", "fine-patterns"):
                index.search(query, weights={name: 1}, exact=True)
        assert len(copies_of(index)) == 1
    assert 2 <= len(made) <= 4
