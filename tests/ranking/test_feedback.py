import math

import numpy as np
import pytest

from cbir_faiss.ranking import fei
from cbir_faiss.ranking.probe import Probe
from cbir_faiss.ranking.weighting import Weighting
from tests.support import ids_of

ID = "group0/family03/0003.bmp"


def literal_entropy(samples):
    """Equations 1, 12 and 13, a sample at a time."""
    b = sum(samples) / len(samples)
    c = b + max(abs(b - max(samples)), abs(b - min(samples)))
    a = 2 * b - c
    memberships = [2 * ((x - a) / (c - a)) ** 2 if x <= b else 1 - 2 * ((x - c) / (c - a)) ** 2 for x in samples]
    shannon = [-m * math.log(m) - (1 - m) * math.log(1 - m) for m in memberships if 0 < m < 1]
    return sum(shannon) / (len(samples) * math.log(2))


def literal_index(relevant, irrelevant):
    return literal_entropy(relevant + irrelevant) / (literal_entropy(relevant) + literal_entropy(irrelevant))


def marks(index, **options):
    shown = ids_of(index.search(id=ID, **options))
    return {"relevant": shown[::2], "irrelevant": shown[1::2]}


def test_the_index_of_a_case_worked_on_paper():
    # Each set has memberships 0, ½, 1, so H = ⅓. Together they have 0, 2/25, 8/25 and the mirror images.
    together = (0.402179 + 0.904381) / 3
    [index] = fei.evaluation_index(np.array([[0.0], [1], [2]]), np.array([[3.0], [4], [5]]))
    assert index == pytest.approx(together / (2 / 3), abs=1e-5)


def test_a_constant_feature_gets_the_neutral_index():
    assert fei.evaluation_index(np.full((3, 1), 0.1), np.full((4, 1), 0.1)) == [0.5]


@pytest.mark.parametrize(("method", "power"), [("fei", 2), ("fei-inverse", -2)])
def test_fei_weights_the_components_of_moments(index, method, power):
    marked = marks(index, preset="hierarchical")
    values = [np.array([index.features(id)["moments-b"] for id in ids], float).T.tolist() for ids in marked.values()]
    hits = index.search(id=ID, preset="hierarchical", feedback=method, **marked)
    assert hits.components["moments-b"] == pytest.approx(
        [literal_index(*pair) ** power for pair in zip(*values, strict=True)]
    )
    assert hits == index.search(id=ID, preset="hierarchical", weights=hits.components)


def test_fei_weights_whole_descriptors_by_their_distances(index, truth):
    weights = {"kdeh-hue": 2, "kdeh-edge": 1}
    marked = marks(index, weights=weights)
    hits = index.search(id=ID, weights=weights, feedback="fei", **marked)
    for name, weight in weights.items():
        distances = truth.distances(index.features(ID), {name: 1})
        expected = literal_index(*([distances[id] for id in ids] for ids in marked.values())) ** 2
        assert hits.weights[name] == pytest.approx(weight * expected, rel=1e-3)


def test_fei_says_when_it_has_too_few_marks(index):
    plain = index.search(id=ID)
    hits = index.search(id=ID, feedback="fei", relevant=ids_of(plain[:5]), irrelevant=ids_of(plain[5:7]))
    assert hits == plain
    assert "at least 3" in hits.notes[0]


def test_feedback_reaches_images_far_from_the_query(index):
    far = [f"group2/family25/{25 + 40 * step:04}.bmp" for step in range(4)]
    near = ids_of(index.search(id=ID, k=8))
    hits = index.search(id=ID, relevant=far, irrelevant=near)
    assert sum("family25" in hit.id for hit in hits) >= 15
    assert set(far) <= set(ids_of(hits))
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    true = {hit.id: hit.distance for hit in index.search(id=ID, k=2000)}
    assert [hit.distance for hit in hits] == [true[hit.id] for hit in hits]


def test_one_mark_of_either_kind_is_enough(index):
    plain = ids_of(index.search(id=ID))
    assert index.search(id=ID, relevant=[plain[15]])[0].id == plain[15]
    assert plain[0] not in ids_of(index.search(id=ID, irrelevant=[plain[0]]))
    assert index.search(relevant=[ID])[0].id == ID


@pytest.mark.parametrize("options", [{"relevant": ["group2/family25/0025.bmp"]}, {"rerank": "graph"}])
def test_reordering_keeps_to_filters_stages_and_pages(index, options):
    assert {hit.metadata["brand"] for hit in index.search(id=ID, where={"brand": "acme"}, **options)} == {"acme"}
    stage = [{"weights": {"kdeh-hue": 1}, "k": 9}]
    assert set(ids_of(index.search(id=ID, shortlist=stage, **options))) == set(
        ids_of(index.search(id=ID, shortlist=stage))
    )
    assert index.search(id=ID, offset=20, **options) == index.search(id=ID, k=40, **options)[20:]
    assert len(index.search(id=ID, k=900, **options)) == 900


def test_the_graph_gathers_more_of_the_query_s_family(library):
    ids = library.ids()[::67]

    def found(**options):
        results = library.search_many(ids=ids, k=49, preset="color", **options)
        return sum(hit.id[:15] == id[:15] for id, hits in zip(ids, results, strict=True) for hit in hits)

    assert found(rerank="graph") > found()


def test_fei_leaves_the_words_their_share(library):
    with library.snapshot() as snapshot:
        slots = snapshot.select().slots
        weighting = Weighting(snapshot.row_format, {"chroma": 6, "kdeh-hue": 1, "edge-layout": 1})
        plain = Probe(snapshot, snapshot.read(slots[:1])[0])
        by_words = plain._replace(text_column=snapshot.row_format.columns["chroma"])
        without, kept = (fei.reweight(each, weighting, slots[1:6], slots[-5:], False) for each in (plain, by_words))
    assert kept.weights["chroma"] / sum(kept.weights.values()) == pytest.approx(0.75)
    assert without.weights["chroma"] / sum(without.weights.values()) != pytest.approx(0.75, abs=0.01)
