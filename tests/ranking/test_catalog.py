"""What a catalog asks for: one hit a product, exclusions, a largest distance, pages, and richer filters."""

import pickle
import unicodedata
from datetime import date
from decimal import Decimal

import faiss
import numpy as np
import pytest

from cbir_faiss import Index, InputError
from cbir_faiss.ranking import nearest
from tests.support import SMALL, ids_of, picture

ID = "group0/family03/0003.bmp"
RANKINGS = [
    {},
    {"exact": True},
    {"preset": "hierarchical"},
    {"weights": {"moments-a": 1}},
    {"weights": {"moments-b": 1, "kdeh-hsv": 1}},
    {"rerank": "graph"},
    {"relevant": ["group0/family03/0043.bmp"]},
]


def best_of_each(hits, key):
    return list({hit.metadata[key]: None for hit in hits})


@pytest.mark.parametrize("options", RANKINGS, ids=str)
def test_grouping_keeps_the_first_hit_of_each_other_group(index, options):
    grouped = index.search(id=ID, group_by="folder", k=5, **options)
    assert len(set(best_of_each(grouped, "folder"))) == len(grouped) == 5
    assert "group0/family03" not in best_of_each(grouped, "folder")
    own = index.ids(where={"folder": "group0/family03"})
    everything = index.search(id=ID, exclude=own, k=1999, **options)
    firsts = {}
    for hit in everything:
        firsts.setdefault(hit.metadata["folder"], hit.id)
    assert ids_of(grouped) == list(firsts.values())[:5]


def test_fewer_groups_than_k_gives_them_all(index, queries):
    assert sorted(best_of_each(index.search(queries[0], group_by="brand"), "brand")) == ["acme", "rare", "zed", "Ünï"]
    assert len(index.search(id=ID, group_by="brand")) == 3
    assert len(index.search(id=ID, group_by="folder", k=30, offset=30)) == 9


def test_images_without_the_key_stand_alone(empty, on_backend):
    skus = {"a": {"sku": 7}, "b": {"sku": "7"}, "c": {}, "d": {}, "e": {"sku": ""}, "f": {"sku": ""}}
    empty.add_many((id, picture(0), metadata) for id, metadata in skus.items())
    index = on_backend(empty)
    assert ids_of(index.search(picture(0), group_by="sku")) == list("acdef")
    assert ids_of(index.search(id="b", group_by="sku")) == list("cdef")
    assert ids_of(index.search(id="c", group_by="sku")) == list("adef")
    with pytest.raises(InputError, match='group by "skew"'):
        index.search(id="a", group_by="skew")


@pytest.mark.parametrize("options", RANKINGS, ids=str)
def test_exclusions_and_a_largest_distance_apply_before_the_cut(index, options):
    hits = index.search(id=ID, k=60, **options)
    rest = index.search(id=ID, exclude=[*ids_of(hits[:40]), "long gone"], **options)
    assert len(rest) == 20
    assert not set(ids_of(rest)) & set(ids_of(hits[:40]))
    limit = sorted(hit.distance for hit in hits)[9]
    near = index.search(id=ID, max_distance=limit, k=5, offset=5, **options)
    assert ids_of(near) == [hit.id for hit in hits if hit.distance <= limit][5:10]


@pytest.mark.parametrize("options", [{}, {"group_by": "number"}, {"weights": {"kdeh-hsv": 1, "moments-a": 0.1}}])
def test_pages_join_up_even_where_faiss_misses_much(library, queries, monkeypatch, options):
    monkeypatch.setattr(nearest, "CANDIDATES", 22)
    monkeypatch.setattr(nearest, "ENOUGH_DESCRIPTORS", 1)
    monkeypatch.setattr(nearest, "FAR_END", 0.05)
    missed = 0
    for query in queries[:12]:
        whole = library.search(query, k=210, **options)
        assert [hit for n in range(0, 210, 15) for hit in library.search(query, k=15, offset=n, **options)] == whole
        assert [hit.distance for hit in whole] == sorted(hit.distance for hit in whole)
        missed += whole != library.search(query, k=210, exact=True, **options)
        pages = (library.search(query, k=700, offset=n, **options) for n in (0, 700, 1400))
        assert sorted(hit.id for page in pages for hit in page) == library.ids()
    assert missed


@pytest.mark.parametrize("options", [*RANKINGS, {"where": {"brand": "zed"}, "group_by": "folder", "k": 25}], ids=str)
def test_a_batch_gives_the_hits_of_a_loop(index, queries, options):
    ids = index.ids(limit=5)
    alone = [index.search(query, **options) for query in queries[:8]] + [index.search(id=id, **options) for id in ids]
    assert index.search_many(queries[:8], ids=ids, **options) == alone


def test_a_batch_that_threads_search_ahead_gives_the_hits_of_a_loop(library, queries):
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(3)
    try:
        assert library.search_many(queries) == [library.search(query) for query in queries]
    finally:
        faiss.omp_set_num_threads(threads)


NFD = unicodedata.normalize("NFD", "Crème Brûlée")
ROWS = {
    "a": {"sku": "a1", "day": "2024-06-01", "sale": True, "name": NFD, "price": "12,50", "tags": ["x", "y"]},
    "b": {"sku": "b2", "day": "2024-06-01 18:30", "sale": "FALSE", "name": "Crème " + NFD[7:], "price": "1.299"},
    "c": {"sku": 3, "day": "2024-06-02T00:00:00", "größe": 9.5, "due": "01/06/2024", "note": "1..2"},
    "d": {"day": "2023-12-31T23:59:59", "sale": None, "größe": 20, "due": "2024-06-01"},
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory, on_backend):
    index = Index.create(tmp_path_factory.mktemp("shop"), descriptors=SMALL)
    index.add_many((id, picture(0), metadata) for id, metadata in ROWS.items())
    return on_backend(index)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"sku": {"not": "a1"}}, "bcd"),
        ({"sku": {"not": ["a1", 3], "exists": True}}, "b"),
        ({"tags": {"not": "y"}}, "bcd"),
        ({"sale": {"exists": False}}, "cd"),
        ({"sale": "True"}, "a"),
        ({"sale": False}, "b"),
        ({"day": {"gte": "2024-06-01"}}, "abc"),
        ({"day": {"gt": "2024-06-01"}}, "c"),
        ({"day": {"lte": date(2024, 6, 1)}}, "abd"),
        ({"day": {"lt": "2024-06"}}, "d"),
        ({"day": {"gte": "2024-06-01T12:00", "lte": "2024-06-01 18:30:00"}}, "b"),
        ({"day": "2024-06-01"}, "ab"),
        ({"name": "Crème Brûlée"}, "ab"),
        ({unicodedata.normalize("NFD", "größe"): {"lt": Decimal("10")}}, "c"),
        ({"größe": np.int64(20)}, "d"),
        ({"note": "1..2"}, "c"),
    ],
    ids=str,
)
def test_filters(shop, where, expected):
    assert "".join(ids_of(shop.search(picture(0), where=where))) == "".join(shop.ids(where=where)) == expected
    assert shop.count(where) == len(expected)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"price": {"lte": 20}}, '"12,50" has a decimal comma.*"1.299"'),
        ({"price": 1.299}, "decimal comma"),
        ({"due": {"gte": "2024-01-01"}}, '"01/06/2024" isn\'t an ISO date'),
        ({"größe": {"gte": "2024-01-01"}}, "isn't an ISO date"),
        ({"day": {"gte": 2024}}, "use a date"),
        ({"day": {"gte": "2024-01-01", "lt": 5}}, "one bound is a date"),
        ({"day": {"gte": "June"}}, "a bound is"),
        ({"day": {"gte": "2024-06-01T10:00+02:00"}}, "no time zone"),
        ({"größe": "10..20"}, "neither a value"),
        ({"größe": "<10"}, "neither a value"),
        ({"sku": {"ne": "a1"}}, "no such option"),
        ({"sku": {"not": {"gte": 1}}}, "where.sku.not"),
    ],
    ids=str,
)
def test_a_filter_that_would_mislead_is_refused(shop, where, cause):
    with pytest.raises(InputError, match=cause):
        shop.search(picture(0), where=where)


def test_keys_and_values_are_suggested(shop):
    kinds = shop.metadata_keys()
    assert [kinds[key] for key in ("day", "größe", "sku", "due", "name")] == ["date", "number", "text", "text", "text"]
    assert shop.metadata_values("name", "CR") == ["Crème Brûlée"]
    assert shop.metadata_values("sku", limit=2) == ["3", "a1"]


def test_a_matrix_follows_the_ids_and_marks_what_is_missing(empty, on_backend):
    empty.add_many((id, picture(seed)) for seed, id in enumerate("cab"))
    empty.add_vectors("mine", [[3, 4]], ids=["b"])
    index = on_backend(empty)
    np.testing.assert_array_equal(index.matrix("kdeh-hue"), [index.features(id)["kdeh-hue"] for id in "abc"])
    np.testing.assert_allclose(index.matrix("mine"), [[np.nan] * 2, [0.6, 0.8], [np.nan] * 2], 1e-6)
    assert "2 of the 3 images" in index.search(id="b", weights={"mine": 1}).notes[0]


def test_hits_become_records_and_pictures_and_still_pickle(library):
    hits = library.search(id=ID, weights={"kdeh-hue": 1}, k=2)
    first, second = hits.to_records()
    assert (first["rank"], second["id"], second["parts.kdeh-hue"]) == (1, hits[1].id, hits[1].distance)
    assert first["brand"] == hits[0].metadata["brand"]
    assert hits._repr_html_().count("data:image/jpeg") == 2
    assert pickle.loads(pickle.dumps(hits)) == hits


@pytest.mark.parametrize(
    "call",
    [
        lambda index, long: index.features(index.ids()),
        lambda index, long: index.features(long),
        lambda index, long: index.matrix(long),
        lambda index, long: index.search(id=ID, preset=long),
        lambda index, long: index.search(id=ID, group_by=long),
        lambda index, long: index.search(id=ID, weights={long: -1}),
        lambda index, long: index.search(palette=long),
        lambda index, long: index.search(id=ID, **{long: 1}),
    ],
)
def test_a_message_is_one_short_line_whatever_it_is_given(library, call):
    with pytest.raises(InputError) as caught:
        call(library, "line\n" * 5000)
    assert len(str(caught.value)) < 400
    assert "\n" not in str(caught.value)


def test_a_batch_reads_each_image_before_asking_for_the_next(library):
    def frames():
        buffer = np.empty_like(picture(0))
        for number in range(3):
            buffer[:] = picture(number, number)
            yield buffer

    assert [hits[0].id[-8:] for hits in library.search_many(frames())] == ["0000.bmp", "0001.bmp", "0002.bmp"]
