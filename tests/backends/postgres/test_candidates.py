"""IVF lists in the database: what they find, and how much of them a process fetches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cbir_faiss import DamagedIndexError, Index
from cbir_faiss.ann.fast_scan import count_lists
from cbir_faiss.models import Query
from tests.support import SMALL, picture

pytest.importorskip("psycopg", reason='needs the "postgres" extra')

SIZE = 24  # candidates. So few make a small library behave as a large one does.


@pytest.fixture(scope="module", autouse=True)
def lower_thresholds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cbir_faiss.ann.groups.LARGE", 500)
        patch.setattr("cbir_faiss.backends.postgres.selection.COUNTED", 300)
        patch.setattr("cbir_faiss.ann.ivf.SCANNED_PER_CANDIDATE", 20)
        yield


@pytest.fixture(scope="module")
def listed_url(library, new_database, lower_thresholds):
    library.publish(url := new_database(), thumbnails=False)
    return url


def select(snapshot, where):
    return snapshot.select(Query(where=where or {}).where)


def candidates(snapshot, features, weights, where, size=SIZE):
    row = snapshot.row_format.pack(features, tuple(weights))
    [slots] = select(snapshot, where).candidates(weights, row[None], size)
    return slots


@pytest.fixture
def fetched(monkeypatch):
    """The numbers of the lists that each fetch asks for."""
    from cbir_faiss.backends.postgres import lists

    calls, fetch = [], lists.fetch
    monkeypatch.setattr(lists, "fetch", lambda *arguments: calls.append(arguments[-1]) or fetch(*arguments))
    return calls


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        (None, lambda metadata: True),
        ({"brand": ["acme", "zed"]}, lambda metadata: metadata["brand"] in ("acme", "zed")),
        ({"folder": ["group0", "group1"]}, lambda metadata: metadata["folder"] < "group2"),
        (
            {"number": {"lt": 100}, "brand": "zed"},
            lambda metadata: metadata["number"] < 100 and metadata["brand"] == "zed",
        ),
        ({"number": [1, 2, 3]}, lambda metadata: metadata["number"] in (1, 2, 3)),
    ],
    ids=["all", "wide", "wide, and far from some queries", "narrow", "fewer than are wanted"],
)
def test_candidates_pass_the_filter_and_hold_the_nearest(library, listed_url, truth, queries, where, passes):
    allowed = {id for id in truth.ids if passes(library.metadata(id))}
    names, random, recalls = library.info()["presets"]["similar"]["weights"], np.random.default_rng(0), []
    with Index.open(listed_url).snapshot() as snapshot:
        for query in queries[:30]:
            weights = {name: random.random() for name in names}
            found = [record.id for record in snapshot.records(candidates(snapshot, query, weights, where))]
            assert len(allowed.intersection(found)) == len(found) == min(SIZE, len(allowed))
            nearest = sorted(allowed, key=truth.distances(query, weights).get)[:3]
            recalls += [id in found for id in nearest]
    assert np.mean(recalls) > 0.95


@pytest.mark.parametrize("names", [["kdeh-hue"], ["chroma", "edge-layout"], ["kdeh-rg", "copy-structure"]])
def test_an_image_is_its_own_first_candidate_by_any_descriptors(library, listed_url, truth, names):
    with Index.open(listed_url).snapshot() as snapshot:
        for id in truth.ids[::400]:
            found = candidates(snapshot, library.features(id), dict.fromkeys(names, 1), None)
            assert found[0] == snapshot.find([id])[0]


@pytest.mark.parametrize("wide", [False, True])
def test_a_search_fetches_a_fraction_of_the_lists_and_each_only_once(library, listed_url, queries, fetched, wide):
    weights = library.info()["presets"]["similar"]["weights"]
    with Index.open(listed_url).snapshot() as snapshot:
        for number, query in enumerate(queries):
            candidates(snapshot, query, weights, {"number": {"gt": number}} if wide else None, size=4)
    assert 0 < len(fetched[0]) < count_lists(len(library)) / 5
    assert len(np.concatenate(fetched)) == len(np.unique(np.concatenate(fetched)))


def test_hits_do_not_depend_on_the_lists_that_threads_have_kept_or_dropped(listed_url, queries, fetched, monkeypatch):
    monkeypatch.setattr("cbir_faiss.ann.ivf.SCANNED_PER_CANDIDATE", 2)
    published = Index.open(listed_url)
    expected = [published.search(query) for query in queries]
    fetched.clear()
    monkeypatch.setattr("cbir_faiss.ann.partition.MOST_BYTES", 150_000)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(published.search, queries)) == expected
    assert len(fetched) > 10


def test_a_list_that_was_cut_off_is_an_error(url, run_sql):
    run_sql(f"UPDATE {url.rpartition('=')[2]}.ivf_lists SET codes = substring(codes FROM 2)")
    published = Index.open(url)
    with pytest.raises(DamagedIndexError, match="cut off"), published.snapshot() as snapshot:
        candidates(snapshot, published.features("0"), {"kdeh-hue": 1}, None)


def test_a_wide_count_is_estimated_alike_by_every_reader_and_a_narrow_one_is_exact(listed_url):
    def counts():
        with Index.open(listed_url).snapshot() as snapshot:
            selections = [select(snapshot, {"number": {"lt": bound}}) for bound in (0, 40, 1200)]
            assert [len(selection.slots) for selection in selections] == [0, 40, 1200]
            return [selection.count for selection in selections]

    assert counts() == counts() == [0, 40, pytest.approx(1200, rel=0.6)]


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_later_images_join_the_lists_at_any_scale(tmp_path, new_database, monkeypatch, scale):
    monkeypatch.setattr("cbir_faiss.ann.groups.LARGE", 10)
    local, url = Index.create(tmp_path / "index", descriptors=SMALL), new_database()
    vectors = scale * np.random.default_rng(0).normal(size=(44, 48))
    local.add_many((f"{number:02}", picture(number)) for number in range(40))
    local.add_vectors("mine", vectors[:40], metric="euclidean")
    local.publish(url, thumbnails=False)
    local.add_many((str(number), picture(number), {}, {"mine": vectors[number]}) for number in range(40, 44))
    local.remove("00")
    assert local.publish(url, thumbnails=False) == (43, 4, 1)
    with Index.open(url).snapshot() as snapshot:
        for id in local.ids()[-6:]:
            found = candidates(snapshot, local.features(id), {"mine": 1}, None, size=50)
            assert found[0] == snapshot.find([id])[0]
            assert sorted(found) == snapshot.select().slots.tolist()
