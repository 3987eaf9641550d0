"""Every test here runs against both back ends."""

import numpy as np
import pytest
from PIL import Image

from cbir_faiss import CbirError, Index, InputError, UnknownIdError
from cbir_faiss.ranking.weighting import Weighting
from tests.support import BruteForce, encoded, ids_of, picture

ID = "group0/family03/0003.bmp"


def similar(index):
    return index.info()["presets"]["similar"]["weights"]


def test_default_search_finds_the_true_neighbors(index, truth, queries):
    weights = similar(index)
    assert np.mean([truth.recall(index.search(query), query, weights) for query in queries]) >= 0.995


@pytest.mark.parametrize("metrics", [{"intersection"}, {"intersection", "euclidean"}])
def test_random_weights_keep_the_recall(index, truth, queries, metrics):
    random = np.random.default_rng(0)
    names = [name for name, metric in truth.metrics.items() if metric in metrics]
    recalls = []
    for query in queries:
        chosen = random.choice(names, random.integers(1, len(names)), replace=False).tolist()
        weights = dict(zip(chosen, [1.0, *random.choice([0, 0.1, 1, 5], len(chosen) - 1).tolist()], strict=True))
        recalls.append(truth.recall(index.search(query, weights=weights), query, weights))
        assert truth.recall(index.search(query, weights=weights, exact=True), query, weights) == 1
    assert np.mean(recalls) >= 0.99


def test_moments_are_exact_under_any_weights(index, truth, queries):
    random = np.random.default_rng(1)
    for query in queries[:25]:
        components = (random.random(6) * random.integers(0, 2, 6) + [0, 0, 0, 1e-3, 0, 0]).tolist()
        for weights in (
            {"moments-a": 1},
            {"moments-a": [0, 0, 0, 1, 1, 1]},
            {"moments-b": components},
            {"moments-a": 3, "moments-b": components},
        ):
            assert truth.recall(index.search(query, weights=weights), query, weights, slack=1e-12) == 1


def test_bins_can_be_weighted(index, truth, queries):
    weights = {"kdeh-hue": [float(bin < 10) for bin in range(20)], "kdeh-hsv": 0.5}
    assert (
        np.mean([truth.recall(index.search(query, weights=weights), query, weights) for query in queries[:10]]) >= 0.99
    )


def test_hierarchical_ranks_set_a_survivors_by_set_b(index, truth, queries):
    for query in queries[:20]:
        first = truth.distances(query, {"moments-a": 1})
        survivors = sorted(first, key=lambda id: (first[id], id))[:100]
        hits = index.search(query, preset="hierarchical")
        assert truth.recall(hits, query, {"moments-b": 1}, among=survivors, slack=1e-12) == 1
        assert hits == index.search(
            query, shortlist=[{"weights": {"moments-a": 1}, "k": 100}], weights={"moments-b": 1}
        )


def test_each_stage_takes_from_the_one_before(index):
    stages = [{"weights": {"kdeh-hsv": 1}, "k": 60}, {"weights": {"kdeh-edge": 1}, "k": 12}]
    first = ids_of(index.search(id=ID, weights={"kdeh-hsv": 1}, k=60, exact=True))
    second = [id for id in ids_of(index.search(id=ID, weights={"kdeh-edge": 1}, k=5000)) if id in first][:12]
    assert set(ids_of(index.search(id=ID, shortlist=stages, exact=True))) == set(second)


def test_the_top_5_starts_the_top_15_and_pages_follow_on(index, queries):
    for query in queries[:20]:
        hits = index.search(query, k=15)
        assert index.search(query, k=5) == hits[:5]
        assert index.search(query, k=5, offset=10) == hits[10:]
    assert index.search(id=ID, offset=5000) == []


def test_an_image_finds_itself_at_zero_in_every_form(index, tmp_path):
    pixels = picture(3, 3)
    (tmp_path / "q.png").write_bytes(encoded(pixels))
    forms = [pixels, Image.fromarray(pixels), encoded(pixels), tmp_path / "q.png", str(tmp_path / "q.png")]
    for hits in index.search_many([*forms, index.extract(pixels), index.features(ID)], k=3):
        assert (hits[0].id, hits[0].distance) == (ID, 0)
    [by_id] = index.search_many(ids=[ID], k=2)
    assert by_id == hits[1:]


def test_parts_add_up_to_the_distance(index, truth, queries):
    [hit] = index.search(queries[0], weights={"kdeh-hsv": 3, "moments-a": 1, "kdeh-rg": 0}, k=1)
    assert hit.parts.keys() == {"kdeh-hsv", "moments-a"}
    assert sum(hit.parts.values()) == pytest.approx(hit.distance)
    assert hit.parts["moments-a"] == pytest.approx(truth.distances(queries[0], {"moments-a": 1})[hit.id] / 4)


def test_changing_a_hit_changes_no_later_one(index):
    index.search(id=ID)[0].metadata["brand"] = "changed"
    assert index.search(id=ID)[0].metadata["brand"] != "changed"


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ({"brand": "rare"}, lambda each: each["brand"] == "rare"),
        ({"brand": ["acme", "Ünï"]}, lambda each: each["brand"] in ("acme", "Ünï")),
        ({"number": {"gt": 100, "lte": 1700}}, lambda each: 100 < each["number"] <= 1700),
        ({"number": ["7", 8.0]}, lambda each: each["number"] in (7, 8)),
        ({"folder": "group1"}, lambda each: each["folder"].startswith("group1/")),
        (
            {"folder": "group1/family12/", "brand": "zed"},
            lambda each: "y12" in each["folder"] and each["brand"] == "zed",
        ),
        ({"width": 96}, lambda each: True),
    ],
)
def test_filters_apply_before_the_cut(index, library, truth, queries, where, passes):
    among = [id for id in truth.ids if passes(library.metadata(id))]
    for weights in (similar(index), {"moments-b": 1}):
        recalls = [
            truth.recall(index.search(query, where=where, weights=weights), query, weights, among=among)
            for query in queries[:15]
        ]
        assert np.mean(recalls) >= (1 if len(among) < 100 else 0.99)


@pytest.mark.parametrize("where", [{"folder": "group"}, {"brand": []}, {"brand": "x' OR '1'='1"}, {"a%s?'": "%"}])
def test_a_filter_is_only_ever_text(index, where):
    assert index.search(id=ID, where=where) == []


def test_an_unknown_key_gets_a_note(index):
    assert "brnd" in index.search(id=ID, where={"brnd": "acme"}).notes[0]


@pytest.mark.parametrize("size", [0, 1, 5])
def test_tiny_indexes(empty, on_backend, size):
    empty.add_many((str(number), picture(number)) for number in range(size))
    index = on_backend(empty)
    for options in ({}, {"weights": {"moments-b": 1}}, {"rerank": "graph"}, {"exact": True}):
        hits = index.search(picture(0), k=np.int64(50), **options)
        assert sorted(ids_of(hits)) == index.ids()
        assert ids_of(hits[:1]) == ["0"][:size]
        if size:
            assert len(index.search(id="0", **options)) == size - 1


def test_ties_go_by_id_among_many_duplicates(empty, on_backend):
    twins = [f"twin{number:03}" for number in np.random.default_rng(0).permutation(700)]
    empty.add_many([(id, picture(0)) for id in twins] + [(str(number), picture(number)) for number in range(1, 40)])
    index = on_backend(empty)
    for weights in ({"kdeh-hue": 1}, {"moments-b": 1}, {"kdeh-hue": 1, "moments-b": 1}):
        assert ids_of(index.search(picture(0), weights=weights)) == sorted(twins)[:20]
        assert ids_of(index.search(id="twin001", weights=weights, k=2)) == ["twin000", "twin002"]


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "intersection"])
def test_supplied_vectors_rank_beside_ours(empty, on_backend, metric):
    random = np.random.default_rng(2)
    empty.add_many((f"{number:03}", picture(number % 9, size=(16, 16))) for number in range(700))
    vectors = np.abs(random.normal(size=(700, 8)) @ random.normal(size=(8, 48)))
    empty.add_vectors("mine", vectors, metric=metric)
    index, truth = on_backend(empty), BruteForce(empty)
    for weights in ({"mine": 1}, {"mine": 1, "kdeh-hue": 2}):
        queries = map(index.features, index.ids(limit=15))
        assert (
            np.mean([truth.recall(index.search(query, weights=weights), query, weights) for query in queries]) >= 0.99
        )


def test_images_without_a_vector_are_left_out_only_where_it_is_weighted(empty, on_backend):
    empty.add_many((str(number), picture(number)) for number in range(4))
    empty.add_vectors("mine", np.eye(2), ids=["1", "2"])
    index = on_backend(empty)
    assert ids_of(index.search({"mine": [0, 1]}, weights={"mine": 1})) == ["2", "1"]
    assert len(index.search(id="0")) == 3
    assert "mine" not in index.features("0")
    with pytest.raises(InputError, match='"0" has no "mine"'):
        index.search(id="0", weights={"mine": 1})


def test_objects_compare_by_their_best_pair(tmp_path):
    def scene(*shapes):
        canvas = np.zeros((96, 192, 3), np.uint8)
        y, x = np.mgrid[:96, :192]
        for place, shape in enumerate(shapes):
            dy, dx = np.abs(y - 48), np.abs(x - 48 - 96 * place)
            canvas[
                {"disc": np.hypot(dx, dy) < 30, "bar": (dx < 36) & (dy < 9), "cross": (dx * dy < 90) & (dx + dy < 40)}[
                    shape
                ]
            ] = 255
        return canvas

    index = Index.create(tmp_path / "index", descriptors=["objects"])
    index.add_many({"disc and bar": scene("disc", "bar"), "disc and cross": scene("disc", "cross")})
    near, far = index.search(scene("bar"))
    assert near.id == "disc and bar"
    assert near.distance < 0.02 < 0.2 < far.distance


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"kdeh-hsb": 1}}, 'no descriptor named "kdeh-hsb".*kdeh-hsv'),
        ({"weights": {"kdeh-hsv": -1}}, "weights.kdeh-hsv.*greater than or equal to 0"),
        ({"weights": {"kdeh-hsv": float("nan")}}, "finite"),
        ({"weights": {"kdeh-hsv": 0}}, "every weight is zero"),
        ({"weights": {"moments-a": [1, -1]}}, "weights.moments-a.1: .*greater than or equal to 0"),
        ({"weights": {}}, "every weight is zero"),
        ({"weights": {"moments-a": [0] * 6}}, "every weight is zero"),
        ({"weights": {"moments-a": [1, 2]}}, "6 components"),
        ({"preset": "pretty"}, 'no preset named "pretty"'),
        ({"k": 0}, "k: "),
        ({"wieghts": {}}, "no such option"),
        ({"palette": "red"}, "exactly one"),
        ({"box": (0, 0, 5, 5)}, "work on an image"),
        ({"relevant": [ID], "irrelevant": [ID]}, "both"),
        ({"relevant": ["nobody"]}, '"nobody"'),
    ],
)
def test_bad_queries_are_refused_in_one_line(index, options, message):
    with pytest.raises(InputError, match=message) as caught:
        index.search(id=ID, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("vector", [[np.nan] * 20, [0] * 20, [-1] + [1] * 19, [np.inf] * 20, [1] * 19, "text"])
def test_bad_features_are_refused(index, vector):
    with pytest.raises(CbirError, match="kdeh-hue"):
        index.search({"kdeh-hue": vector}, weights={"kdeh-hue": 1})


@pytest.mark.parametrize("id", ["nobody", "", "a\0b", "\udc80"])
def test_unknown_ids(index, id):
    assert id not in index
    with pytest.raises(UnknownIdError):
        index.features(id)


def test_measuring_many_queries_at_once_gives_each_its_own_distances(library):
    weights = {"chroma": 2, "kdeh-hue": [1, 2] * 10, "edge-layout": 1, "moments-a": 0.5}
    with library.snapshot() as snapshot:
        weighting, slots = Weighting(snapshot.row_format, weights), snapshot.select().slots[::3]
        rows = snapshot.read(slots[:5])
        together = np.concatenate(list(weighting.measure_all(snapshot, rows, slots)), axis=1)
        np.testing.assert_array_equal(together, [weighting.measure(snapshot, row, slots) for row in rows])
