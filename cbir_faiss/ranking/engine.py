"""One query, from its row to its hits: filter, stages, feedback, rerank."""

from collections.abc import Iterable
from itertools import chain, count, repeat
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cbir_faiss.errors import InputError, quoted
from cbir_faiss.models import Query
from cbir_faiss.ranking import fei, graph, ridge
from cbir_faiss.ranking.nearest import FIRST_DEPTH, around, nearest
from cbir_faiss.ranking.paging import ranked
from cbir_faiss.ranking.plan import Plan
from cbir_faiss.ranking.probe import Probe, Scored
from cbir_faiss.ranking.results import Breakdown, Hit, Hits
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Doubles, Rows, Slots

_id_of = attrgetter("id")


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
        scored = run.by_distance(depth)
        if query.offset:
            scored = scored.take(slice(query.offset, None))
    records = probe.snapshot.records(scored.slots)
    breakdown = Breakdown(weighting.names, scored.parts, weighting.shares)
    hits = map(Hit, map(_id_of, records), scored.distances.tolist(), scores, records, repeat(breakdown), count())
    components = {name: weights.tolist() for name, weights in weighting.components.items()}
    return Hits(hits, weighting.weights.copy(), components, run.notes)


def whole_order(probe: Probe, plan: Plan, query: Query) -> Slots:
    """Return every selected image in order, for scoring a ranking.

    Those outside a shortlist follow in the order of the stage that dropped them.
    """
    everything = probe.snapshot.total
    run = _Run(probe, plan, query.model_copy(update={"k": everything}))
    dropped: list[Slots] = []
    for stage, keep in plan.stages:
        run.survivors, rest = np.split(run.closest(stage, everything).slots, [keep])
        dropped.insert(0, rest)
    order = run.reordered(everything)[0] if run.reorders else run.closest(run.weighting, everything).slots
    return np.concatenate([order, *dropped])


class _Run:
    """The state of one query as it passes through its stages."""

    def __init__(self, probe: Probe, plan: Plan, query: Query) -> None:
        # Groups thin out the final order alone, as a stage can't know which image of a group will be best.
        self._final, self._probe = probe, probe._replace(groups=None) if probe.groups else probe
        self._query = query
        self._farthest = np.inf if query.max_distance is None else query.max_distance
        self._selection = probe.snapshot.select(query.where, plan.names)
        self._marks: Marks | None = None
        self.survivors: Slots | None = None
        self.weighting = plan.weighting
        self.notes = [*plan.notes, *self._selection.notes]
        if query.relevant or query.irrelevant:
            self._take_marks()
        self.reorders = bool(self._marks or query.rerank)

    def _take_marks(self) -> None:
        query, find = self._query, self._probe.snapshot.find_with
        marks = Marks(*(find(sorted(set(ids)), self.weighting.names) for ids in (query.relevant, query.irrelevant)))
        if len(both := np.intersect1d(*marks)):
            id = self._probe.snapshot.records(both[:1])[0].id
            raise InputError(f"{quoted(id)} is marked both relevant and irrelevant.")
        if query.feedback == "ridge":
            self._marks = marks
        elif obstacle := fei.obstacle(self.weighting, *marks):
            self.notes.append(f"{query.feedback} left the weights alone: {obstacle}.")
        else:
            self.weighting = fei.reweight(self._probe, self.weighting, *marks, query.feedback == "fei-inverse")

    def closest(self, weighting: Weighting, k: int) -> Scored:
        """Return the `k` nearest of the images that are still in the running."""
        if self.survivors is None:
            return nearest(self._probe, weighting, self._selection, k, self._query.exact)
        return self._probe.best(self._probe.score(weighting, self.survivors), k)

    def by_distance(self, depth: int) -> Scored:
        """Return the first `depth` hits by the final weights."""
        probe, weighting = self._final, self.weighting
        if self.survivors is not None:
            scored = probe.best(probe.score(weighting, self.survivors), depth)
        elif self._query.exact or self._query.k >= probe.snapshot.total:
            scored = nearest(probe, weighting, self._selection, depth, exact=True)
        else:
            scored = ranked(probe, weighting, self._selection, depth, self._farthest)
        return scored if self._farthest == np.inf else scored.take((scored.distances <= self._farthest).nonzero()[0])

    def reordered(self, depth: int) -> tuple[Slots, Doubles]:
        """Return a pool of images by falling score, then others by distance up to `depth`; and the scores.

        The pool doesn't depend on `depth`, so the cost is bounded and pages join up.
        """
        pool, scores = self._score_pool(self._pool())
        if self._farthest < np.inf:
            near = self._probe.score(self.weighting, pool).distances <= self._farthest
            pool, scores = pool[near], scores[near]
        order = self._final.lowest(pool, -scores, len(pool))
        if depth <= len(order):
            return pool[order], scores[order]
        rest = self.by_distance(depth).slots
        rest = rest[~np.isin(self._final.keys(rest), self._final.keys(pool))]
        return np.concatenate([pool[order], rest]), scores[order]

    def _pool(self) -> Slots:
        probe, weighting, exact = self._probe, self.weighting, self._query.exact
        if self.survivors is not None:
            return self.closest(weighting, ridge.MOST_SURVIVORS if self._marks else graph.POOL).slots
        if self._marks:
            return ridge.pool(probe, weighting, self._selection, *self._marks, exact)
        return around(probe, weighting, self._selection, probe.row[None], graph.POOL, exact)

    def _score_pool(self, pool: Slots) -> tuple[Slots, Doubles]:
        scores = np.zeros(len(pool))
        if not len(pool):
            return pool, scores
        read, to_points = self._probe.snapshot.read, self.weighting.points
        # The query becomes the origin: in float32, distances between far-off points lose their small differences.
        origin = to_points(self._origin(pool)[None])
        points = to_points(read(pool))
        points -= origin
        if self._marks:
            scores = ridge.relevance(points, *(to_points(read(slots)) - origin for slots in self._marks))
        if self._query.rerank:
            if len(pool) > graph.POOL:
                best = np.lexsort((np.vecdot(points, points), -scores))[: graph.POOL]
                pool, points, scores = pool[best], points[best], scores[best]
            scores = graph.diffuse(points, scores)
        return pool, scores + 1e-12 / (1 + np.vecdot(points, points))  # images with no score go by distance

    def _origin(self, pool: Slots) -> Rows:
        """Return the query's row. Words are moved to their best hits, as the methods need a query among the images."""
        probe, column = self._probe, self._probe.text_column
        if not column or column not in self.weighting.columns:
            return probe.row
        best = probe.best(probe.score(self.weighting, pool), FIRST_DEPTH).slots
        row = probe.row.copy()
        vector = column.unpack(column.of(row))
        vector += column.unpack(probe.snapshot.read(best, column.start, column.stop)).mean(axis=0)
        return row
