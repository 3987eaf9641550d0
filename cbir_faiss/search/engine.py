"""One query, from its row to its hits: filter, stages, feedback, rerank."""

from typing import NamedTuple

import numpy as np

from cbir_faiss.errors import InputError
from cbir_faiss.models import Query
from cbir_faiss.search import fei, graph, ridge
from cbir_faiss.search.collection import Collection, Selection, Slots
from cbir_faiss.search.nearest import Probe, Scored, lowest, nearest, worth_shortlisting
from cbir_faiss.search.plan import Plan
from cbir_faiss.search.results import Hit, Hits
from cbir_faiss.search.weighting import Doubles, Weighting

FEEDBACK_POOL = 600  # candidates, shared among the query and the relevant images
FEEDBACK_EXAMPLES = 24
NO_SLOTS: Slots = np.empty(0, np.int64)


class Marks(NamedTuple):
    relevant: Slots = NO_SLOTS
    irrelevant: Slots = NO_SLOTS


class Ranked(NamedTuple):
    scored: Scored
    scores: Doubles | None
    weighting: Weighting
    notes: list[str]


def search(probe: Probe, plan: Plan, query: Query) -> Hits:
    scored, scores, weighting, notes = rank(probe, plan, query, query.offset + query.k)
    page = slice(query.offset, None)
    labels = probe.collection.labels(scored.slots[page])
    names = weighting.names
    hits = [
        Hit(label.id, distance, dict(zip(names, parts)), label.metadata(), score)  # noqa: B905
        for label, distance, parts, score in zip(
            labels,
            scored.distances[page].tolist(),
            (scored.parts[page] * weighting.shares).tolist(),
            [None] * len(labels) if scores is None else scores[page].tolist(),
            strict=True,
        )
    ]
    components = {name: weights.tolist() for name, weights in weighting.components.items()}
    return Hits(hits, weighting.weights, components, notes)


def rank(probe: Probe, plan: Plan, query: Query, k: int, *, complete: bool = False) -> Ranked:
    """Return the best `k` images in order.

    With `complete`, the order goes on through every selected image: those outside a rerank's pool follow
    by distance, and those outside a shortlist in the order of the stage that dropped them.
    """
    selection = probe.collection.select(query.where, plan.names)
    notes = list(selection.notes)
    weighting = plan.weighting
    marks = _find_marks(probe.collection, query, plan) if query.relevant or query.irrelevant else None
    if marks and query.feedback != "ridge":
        if min(map(len, marks)) < fei.FEWEST_MARKS:
            notes.append(
                f"{query.feedback} needs {fei.FEWEST_MARKS} relevant and {fei.FEWEST_MARKS} irrelevant "
                "marks, so the weights were left alone."
            )
        elif len(weighting.names) == 1 and weighting.columns[0].metric != "euclidean":
            notes.append(f"{query.feedback} weights moments or several descriptors, so it changed nothing.")
        else:
            weighting = fei.reweight(probe, weighting, *marks, inverse=query.feedback == "fei-inverse")
        marks = None

    survivors: Slots | None = None
    dropped: list[Slots] = []

    def closest(weighting: Weighting, k: int) -> Scored:
        if survivors is None:
            return nearest(probe, weighting, selection, k, query.exact)
        return probe.best(probe.score(weighting, survivors), k)

    for stage, keep in plan.stages:
        order = closest(stage, selection.count + 1 if complete else keep).slots
        survivors = order[:keep]
        dropped.insert(0, order[keep:])

    scores = None
    if marks or query.rerank:
        if not marks or query.rerank:
            pool = closest(weighting, max(k, graph.POOL)).slots
        if marks:
            around = (
                _feedback_pool(probe, weighting, selection, marks, k, query.exact)
                if survivors is None
                else survivors
            )
            pool = np.union1d(pool, around) if query.rerank else around
        scores = _scores(probe, weighting, pool, marks, query.rerank is not None)
        order = lowest(probe.collection, pool, -scores, len(pool) + 1 if complete else k)
        scored, scores = probe.score(weighting, pool[order]), scores[order]
    if complete:
        rest = closest(weighting, selection.count + 1)
        scored = rest if scores is None else scored.join(rest.take(~np.isin(rest.slots, scored.slots)))
        if dropped:
            scored = scored.join(probe.score(weighting, np.concatenate(dropped)))
    elif scores is None:
        scored = closest(weighting, k)
    return Ranked(scored, scores, weighting, notes)


def _find_marks(collection: Collection, query: Query, plan: Plan) -> Marks:
    if both := sorted(set(query.relevant) & set(query.irrelevant)):
        raise InputError(f'"{both[0]}" is marked both relevant and irrelevant.')
    relevant, irrelevant = list(dict.fromkeys(query.relevant)), list(dict.fromkeys(query.irrelevant))
    slots = find_with(collection, relevant + irrelevant, plan.weighting.names)
    return Marks(slots[: len(relevant)], slots[len(relevant) :])


def find_with(collection: Collection, ids: list[str], names: tuple[str, ...]) -> Slots:
    """Return the slots of images that must have the named descriptors."""
    slots = collection.find(ids)
    for name in collection.missing.keys() & names if collection.missing else ():
        held = collection.select(None, [name]).holds(slots)
        if not held.all():
            raise InputError(f'"{ids[held.argmin()]}" has no "{name}" vector yet.')
    return slots


def _feedback_pool(
    probe: Probe, weighting: Weighting, selection: Selection, marks: Marks, k: int, exact: bool
) -> Slots:
    """Return candidates from around the query and every relevant image."""
    examples = np.concatenate([probe.row[None], probe.collection.read(marks.relevant)])
    size = max(FEEDBACK_POOL // len(examples), 16)
    if exact or not worth_shortlisting(selection, max(k, FEEDBACK_POOL // 2)):
        return probe.others(selection.slots)
    if all(weighting.reduced):
        around = [*selection.shortlist(weighting, examples, size), selection.unindexed]
    else:
        around = [nearest(probe._replace(row=row), weighting, selection, size).slots for row in examples]
    marked = np.concatenate(marks)
    pool = probe.others(np.unique(np.concatenate([*around, marked[selection.holds(marked)]])))
    if len(pool) < k + len(marks.irrelevant):
        pool = np.union1d(pool, nearest(probe, weighting, selection, k + len(marks.irrelevant)).slots)
    return pool


def _scores(probe: Probe, weighting: Weighting, pool: Slots, marks: Marks | None, by_graph: bool) -> Doubles:
    if not len(pool):
        return np.empty(0)
    read = probe.collection.read
    origin = weighting.points(probe.row[None])
    # Around the query: in float32, distances between far-off points lose their small differences.
    points = weighting.points(read(pool))
    points -= origin
    scores = np.zeros(len(pool))
    if marks:
        relevant, irrelevant = (weighting.points(read(slots)) - origin for slots in marks)
        scores = ridge.relevance(points, np.concatenate([origin * 0, relevant]), irrelevant)
    if by_graph:
        scores = graph.diffuse(np.concatenate([origin * 0, points]), np.concatenate([[1.0], scores]))[1:]
    return scores
