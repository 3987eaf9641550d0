"""IVF lists in the database: what they find, and how many rows the server reads for it."""

import numpy as np
import pytest

from cbir_faiss import Index
from cbir_faiss.models import Query
from tests.support import SMALL, picture

pytest.importorskip("psycopg", reason='needs the "postgres" extra')

SIZE = 24  # candidates. So few make a small library behave as a large one does.
ROWS_READ = """
SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE schemaname = current_schema()"""


@pytest.fixture(scope="module", autouse=True)
def lower_thresholds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cbir_faiss.ann.groups.LARGE", 500)
        patch.setattr("cbir_faiss.backends.postgres.selection.COUNTED", 300)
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


def rows_read(snapshot):
    return snapshot.run(ROWS_READ).fetchone()[0]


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
def test_a_search_reads_a_fraction_of_the_rows_even_with_a_new_wide_filter(library, listed_url, queries, wide):
    weights = library.info()["presets"]["similar"]["weights"]
    with Index.open(listed_url).snapshot() as snapshot:
        before = rows_read(snapshot)
        for number, query in enumerate(queries):
            candidates(snapshot, query, weights, {"number": {"gt": number}} if wide else None, size=4)
        assert 0 < (rows_read(snapshot) - before) / len(queries) < len(library) / 3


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
