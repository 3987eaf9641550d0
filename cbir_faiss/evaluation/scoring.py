"""Scoring a ranking, with every labelled image as a query and that image left out."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Unpack

import numpy as np

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError
from cbir_faiss.evaluation.classes import Classes, Codes, read_classes
from cbir_faiss.evaluation.measures import measure, summarize
from cbir_faiss.evaluation.no_match import NoMatch, suggest_max_distance
from cbir_faiss.index import Index
from cbir_faiss.models import OnProgress, Query, Ranking, parse
from cbir_faiss.options import RankingOptions
from cbir_faiss.ranking.engine import whole_order
from cbir_faiss.ranking.exact import with_distances
from cbir_faiss.ranking.plan import Plan, make_plan
from cbir_faiss.ranking.probe import Probe
from cbir_faiss.vectors.arrays import Doubles, batches

MARKED_PER_ROUND = 20


@dataclass
class Scores:
    """Means over queries, as fractions. The dicts are by k."""

    queries: int
    precision: dict[int, float]
    recall: dict[int, float]
    unseen_precision: dict[int, float]
    """Among the images that no earlier round of feedback showed."""
    weighted_precision: float
    map: float
    curve: list[float]
    """Interpolated precision at recall 0, 0.05, ... 1."""

    def columns(self, unseen: bool = False) -> dict[str, float]:
        """Return the scores under short headings, for a table."""
        groups = {"P": self.precision, "unseen P": self.unseen_precision if unseen else {}, "R": self.recall}
        by_depth = {f"{name}@{k}": value for name, group in groups.items() for k, value in group.items()}
        return by_depth | {"weighted P": self.weighted_precision, "mAP": self.map}


@dataclass
class QueryScores:
    id: str
    label: str
    precision: dict[int, float]
    recall: dict[int, float]
    average_precision: float


@dataclass
class Evaluation(Scores):
    """The scores after the last round of feedback, if any."""

    classes: dict[str, Scores] = field(default_factory=dict)
    rounds: list["Evaluation"] = field(default_factory=list)
    """With feedback: the scores before it, and after each round."""

    by_query: list[QueryScores] = field(default_factory=list, repr=False)
    no_match: NoMatch | None = None
    """A `max_distance` that tells "no match" best. There is none where a rerank or feedback sets the order."""

    def as_dict(self) -> dict[str, Any]:
        """Return the scores as plain data, for JSON."""
        return asdict(self)

    def to_records(self) -> list[dict[str, str | float]]:
        """Return a flat dict for each query, as `pandas.DataFrame` takes them."""
        return [
            {"id": each.id, "label": each.label}
            | {f"precision@{k}": value for k, value in each.precision.items()}
            | {f"recall@{k}": value for k, value in each.recall.items()}
            | {"average_precision": each.average_precision}
            for each in self.by_query
        ]

    def _repr_html_(self) -> str:
        from cbir_faiss.reports.notebook import evaluation_html

        return evaluation_html(self)


def evaluate(
    index: Index,
    *,
    label: str | None = None,
    at: Sequence[int] = (10, 20, 40),
    rounds: int = 0,
    sample: int | None = None,
    progress: OnProgress | None = None,
    **ranking: Unpack[RankingOptions],
) -> Evaluation:
    """Score a ranking, with every labelled image as a query.

    Args:
        index: An index whose images have classes.
        label: The metadata key of the class. The default is the parent folder.
        at: Each k at which to measure precision and recall.
        rounds: How many rounds of feedback to simulate. Each marks the first 20 images not yet shown.
        sample: Use only this many queries, chosen at random but the same each time.
        progress: Called with the number of queries that are done, and the number in all.
        **ranking: The ranking's options, as for `Index.search`.

    Returns:
        The mean scores, and those of each class, each round and each query.

    Raises:
        InputError: An option isn't valid, or there are fewer than two classes.

    >>> scores = evaluate(index, preset="color", at=[5])
    >>> scores.precision[5] > 0.5, len(scores.by_query)
    (True, 144)
    """
    if not at or min(at) < 1 or not 0 <= rounds <= 50 or (sample is not None and sample < 1):
        raise InputError("each k and the sample must be at least 1, and rounds from 0 to 50.")
    if not rounds and "feedback" in ranking:
        raise InputError("feedback needs rounds of 1 or more.")
    query = Query(**dict(parse(Ranking, ranking)))
    with index.snapshot() as snapshot:
        plan = make_plan(snapshot, query)
        classes = read_classes(snapshot, snapshot.select(query.where, plan.names), label)
        positions = classes.with_company()
        if sample is not None:
            positions = np.random.default_rng(0).permutation(positions)[:sample]
        results, nearest = [], []
        for position, probe in zip(positions.tolist(), _probes(snapshot, plan, classes, positions), strict=True):
            measures, distances = _simulate(probe, plan, query, classes, position, rounds, at)
            results.append(measures)
            nearest.append(distances)
            if progress:
                progress(len(results), len(positions))
    by_round = [_summary(measures, classes, positions, at) for measures in np.array(results).swapaxes(0, 1)]
    no_match = None if rounds or query.rerank else suggest_max_distance(*np.array(nearest).T)
    return replace(by_round[-1], rounds=by_round if rounds else [], no_match=no_match)


def _probes(snapshot: Snapshot, plan: Plan, classes: Classes, positions: Codes) -> Iterator[Probe]:
    """Yield a probe for the image at each position, with its distances from all images under the first weights."""
    first = plan.stages[0][0] if plan.stages else plan.weighting
    for slots in batches(classes.slots[positions], 4096):
        rows = zip(snapshot.read(slots), slots[:, None], strict=True)
        probes = [Probe(snapshot, row, own, id_ranks=classes.ranks_of) for row, own in rows]
        yield from with_distances(probes, first, classes.slots)


def _summary(measures: Doubles, classes: Classes, positions: Codes, at: Sequence[int]) -> Evaluation:
    """`measures` has a row for each of the queries at `positions`."""
    codes = classes.codes[positions]
    alone = (Scores(**summarize(row[None], at)) for row in measures)
    return Evaluation(
        **summarize(measures, at),
        classes={classes.names[code]: Scores(**summarize(measures[codes == code], at)) for code in np.unique(codes)},
        by_query=[
            QueryScores(classes.ids[position], classes.names[code], each.precision, each.recall, each.map)
            for position, code, each in zip(positions, codes, alone, strict=True)
        ],
    )


def _simulate(
    probe: Probe, plan: Plan, query: Query, classes: Classes, position: int, rounds: int, at: Sequence[int]
) -> tuple[list[Doubles], Doubles]:
    """Return one query's measures before feedback and after each round, and the distances of its first hits
    of its own class and of another.
    """
    shown: list[int] = []
    results = []
    for _ in range(rounds + 1):
        marks = {
            kind: tuple(classes.ids[each] for each in shown if (classes.codes[each] == classes.codes[position]) == good)
            for kind, good in (("relevant", True), ("irrelevant", False))
        }
        order = classes.positions_of(whole_order(probe, plan, query.model_copy(update=marks)))
        matches = classes.codes[order] == classes.codes[position]
        unseen = ~np.isin(order, shown)
        results.append(measure(matches, matches[unseen], at))
        shown += order[unseen][:MARKED_PER_ROUND].tolist()
    firsts = order[[matches.argmax(), matches.argmin()]]
    return results, probe.score(plan.weighting, classes.slots[firsts]).distances
