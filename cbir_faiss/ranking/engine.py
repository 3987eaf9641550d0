"""One query, from its row to its hits: filter, stages, feedback, rerank."""

from collections.abc import Iterable
from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np

from cbir_faiss.errors import InputError
from cbir_faiss.models import Query
from cbir_faiss.ranking import fei, graph, ridge
from cbir_faiss.ranking.nearest import around, nearest
from cbir_faiss.ranking.plan import Plan
from cbir_faiss.ranking.probe import Probe, Scored
from cbir_faiss.ranking.results import Breakdown, Hit, Hits
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Doubles, Slots


class Marks(NamedTuple):
    relevant: Slots
    irrelevant: Slots


def search(probe: Probe, plan: Plan, query: Query) -> Hits:
    run, depth = _Run(probe, plan, query), query.offset + query.k
    for stage, keep in plan.stages:
        run.survivors = run.closest(stage, keep).slots
    weighting = run.weighting
    scores: Iterable[float | None] = repeat(None)
    if run.reorders:
        slots, pool_scores = run.reordered(depth)
        scored = probe.score(weighting, slots[query.offset : depth])
        scores = chain(pool_scores[query.offset :].tolist(), scores)
    else:
        scored = run.closest(weighting, depth)
        if query.offset:
            scored = scored.take(np.arange(query.offset, len(scored.slots)))
    records = probe.snapshot.records(scored.slots)
    breakdown = Breakdown(weighting.names, scored.parts, weighting.shares)
    hits = map(Hit, records, scored.distances.tolist(), scores, repeat(breakdown), count())
    components = {name: weights.tolist() for name, weights in weighting.components.items()}
    return Hits(hits, weighting.weights.copy(), components, run.notes)


def whole_order(probe: Probe, plan: Plan, query: Query) -> Slots:
    """Return every selected image in order, for scoring a ranking.

    Those outside a shortlist follow in the order of the stage that dropped them.
    """
    run, everything = _Run(probe, plan, query), probe.snapshot.total
    dropped: list[Slots] = []
    for stage, keep in plan.stages:
        run.survivors, rest = np.split(run.closest(stage, everything).slots, [keep])
        dropped.insert(0, rest)
    order = run.reordered(everything)[0] if run.reorders else run.closest(run.weighting, everything).slots
    return np.concatenate([order, *dropped])


class _Run:
    """The state of one query as it passes through its stages."""

    def __init__(self, probe: Probe, plan: Plan, query: Query) -> None:
        self._probe, self._query = probe, query
        self._selection = probe.snapshot.select(query.where, plan.names)
        self._marks: Marks | None = None
        self.survivors: Slots | None = None
        self.weighting = plan.weighting
        self.notes = list(self._selection.notes)
        if query.relevant or query.irrelevant:
            self._take_marks()
        self.reorders = bool(self._marks or query.rerank)

    def _take_marks(self) -> None:
        query = self._query
        if both := sorted(set(query.relevant) & set(query.irrelevant)):
            raise InputError(f'"{both[0]}" is marked both relevant and irrelevant.')
        find = self._probe.snapshot.find_with
        marks = Marks(*(find(sorted(set(ids)), self.weighting.names) for ids in (query.relevant, query.irrelevant)))
        if query.feedback == "ridge":
            self._marks = marks
        elif obstacle := fei.obstacle(self.weighting, *marks):
            self.notes.append(f"{query.feedback} left the weights alone: {obstacle}.")
        else:
            self.weighting = fei.reweight(self._probe, self.weighting, *marks, query.feedback == "fei-inverse")

    def closest(self, weighting: Weighting, k: int) -> Scored:
        if self.survivors is None:
            return nearest(self._probe, weighting, self._selection, k, self._query.exact)
        return self._probe.best(self._probe.score(weighting, self.survivors), k)

    def reordered(self, depth: int) -> tuple[Slots, Doubles]:
        """Return a pool of candidates by falling score, then others by distance up to `depth`; and the scores.

        The pool doesn't depend on `depth`, so the cost is bounded and pages follow on.
        """
        pool = self._pool()
        scores = np.zeros(len(pool))
        if len(pool):
            read, to_points = self._probe.snapshot.read, self.weighting.points
            # From the query: in float32, distances between far-off points lose their small differences.
            origin = to_points(self._probe.row[None])
            points = to_points(read(pool))
            points -= origin
            if self._marks:
                scores = ridge.relevance(points, *(to_points(read(slots)) - origin for slots in self._marks))
            if self._query.rerank:
                if len(pool) > graph.POOL:
                    best = np.lexsort((np.vecdot(points, points), -scores))[: graph.POOL]
                    pool, points, scores = pool[best], points[best], scores[best]
                scores = graph.diffuse(points, scores)
            scores += 1e-12 / (1 + np.vecdot(points, points))  # orders those that nothing reached
        order = self._probe.lowest(pool, -scores, len(pool))
        if depth <= len(pool):
            return pool[order], scores[order]
        rest = self.closest(self.weighting, depth).slots
        return np.concatenate([pool[order], rest[~np.isin(rest, pool)]]), scores[order]

    def _pool(self) -> Slots:
        probe, weighting, exact = self._probe, self.weighting, self._query.exact
        if self.survivors is not None:
            return self.closest(weighting, ridge.MOST_SURVIVORS if self._marks else graph.POOL).slots
        if self._marks:
            return ridge.candidates(probe, weighting, self._selection, *self._marks, exact)
        return around(probe, weighting, self._selection, probe.row[None], graph.POOL, exact)
