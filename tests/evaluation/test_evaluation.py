import numpy as np
import pytest
from sklearn.metrics import average_precision_score, mutual_info_score

from cbir_faiss import InputError
from cbir_faiss.evaluation import evaluate, fit_weights, measures, select_features, selection
from tests.support import ids_of, picture


def fill(index, classes, **vectors):
    index.add_many(
        (f"{name}/{number:03}", picture(0, size=(8, 8)), {"kind": name}) for number, name in enumerate(classes)
    )
    ids = [f"{name}/{number:03}" for number, name in enumerate(classes)]
    for name, table in vectors.items():
        index.add_vectors(name, table, ids, "euclidean")


def test_measures_of_a_short_ranking():
    matches = np.array([1, 0, 1, 0, 0, 1], bool)
    assert measures.average_precision(matches) == pytest.approx(average_precision_score(matches, -np.arange(6)))
    assert measures.found_within(matches, [1, 2, 3, 50]).tolist() == [1, 1, 2, 3]
    assert measures.precision_curve(matches)[[0, 10, 20]] == pytest.approx([1, 2 / 3, 1 / 2])
    assert measures.weighted_precision(np.ones(100, bool)) == 1


def test_scores_equal_those_of_searching_by_hand(empty, on_backend):
    classes = list("aabbbcccccab")
    fill(empty, [*classes, "alone"], x=np.random.default_rng(0).random((13, 2)))
    index = on_backend(empty)
    rankings = [
        [hit.id[:2] == id[:2] for hit in index.search(id=id, weights={"x": 1})]
        for id in index.ids()
        if "alone" not in id
    ]
    result = evaluate(index, weights={"x": 1}, at=[3])
    assert result.queries == 12
    assert result.precision[3] == pytest.approx(np.mean([sum(each[:3]) / 3 for each in rankings]))
    assert result.recall[3] == pytest.approx(np.mean([sum(each[:3]) / sum(each) for each in rankings]))
    assert result.map == pytest.approx(np.mean([average_precision_score(each, -np.arange(12)) for each in rankings]))
    assert {name: each.queries for name, each in result.classes.items()} == {"a": 3, "b": 4, "c": 5}
    assert evaluate(index, weights={"x": 1}, at=[3], label="kind") == result


def test_images_outside_a_shortlist_follow_in_its_order(empty):
    random = np.random.default_rng(1)
    fill(empty, list("ab" * 8), x=random.random((16, 2)), y=random.random((16, 2)))
    options = {"weights": {"y": 1}, "shortlist": [{"weights": {"x": 1}, "k": 5}]}
    scores = []
    for id in empty.ids():
        order = ids_of(empty.search(id=id, **options) + empty.search(id=id, weights={"x": 1}, offset=5))
        scores.append(average_precision_score([each[0] == id[0] for each in order], -np.arange(15)))
    assert evaluate(empty, **options).map == pytest.approx(np.mean(scores))


def test_simulated_feedback_helps(library):
    before, after = evaluate(library, preset="texture", rounds=1, sample=25).rounds
    assert after.precision[20] > before.precision[20]
    assert before.unseen_precision == before.precision
    assert after.unseen_precision[20] < after.precision[20]


def test_fitting_finds_the_descriptor_that_tells_the_class(empty):
    random, codes = np.random.default_rng(2), np.arange(120) % 4
    fill(
        empty,
        [f"c{code}" for code in codes],
        good=np.eye(4)[codes] + random.normal(0, 0.2, (120, 4)),
        noise=random.normal(size=(120, 4)),
    )
    fit = fit_weights(empty, weights={"noise": 1})
    assert max(fit.weights, key=fit.weights.get) == "good"
    assert fit.after["map"] > fit.before["map"] + 0.2
    assert (fit.fitted_on, fit.held_out) == (60, 60)


def test_mutual_information_equals_scikit_learn_s():
    random = np.random.default_rng(3)
    states, codes = random.integers(0, 3, (200, 4)), random.integers(0, 5, 200)
    expected = [mutual_info_score(column, codes) / np.log(2) for column in states.T]
    assert selection.mutual_information(states, codes) == pytest.approx(expected)


def test_three_states_part_at_half_a_deviation():
    assert selection.discretize(np.array([[-3.0], [-0.9], [0], [0.9], [3]]))[:, 0].tolist() == [0, 1, 1, 1, 2]


def test_selection_passes_over_a_redundant_feature(empty):
    random, codes = np.random.default_rng(4), np.arange(60) % 6
    strong, weak = codes // 2, codes % 2
    fill(empty, [f"c{code}" for code in codes], x=np.column_stack([random.random(60), strong, strong, weak]))
    found = select_features(empty, "x", top=2)
    assert found.ranking[:2] == [2, 4]
    assert found.confusion == (10 * np.eye(6)).tolist()
    assert empty.search(id="c0/000", weights=found.weights, k=9)[-1].distance == 0
    assert select_features(empty, "x", top=2, beta=0).ranking[:2] == [2, 3]


@pytest.mark.parametrize("tool", [evaluate, fit_weights, lambda index: select_features(index, "moments-b")])
def test_one_class_is_refused(empty, tool):
    fill(empty, "aaaa")
    with pytest.raises(InputError, match="gave 1 class"):
        tool(empty)


def test_each_query_has_its_scores_and_a_distance_is_suggested(library):
    scores = evaluate(library, sample=60, at=[10])
    records = scores.to_records()
    assert np.mean([each["precision@10"] for each in records]) == pytest.approx(scores.precision[10])
    kept = refused = 0
    for each in records:
        own = {"id": each["id"], "max_distance": scores.no_match.max_distance, "exact": True}
        kept += bool(library.search(where={"folder": each["label"]}, **own))
        refused += not library.search(where={"folder": {"not": each["label"]}}, **own)
    assert (kept / 60, refused / 60) == pytest.approx((scores.no_match.kept, scores.no_match.refused))
    assert kept + refused > 75
    assert "<table" in scores._repr_html_()
