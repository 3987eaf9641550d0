"""Scoring a ranking, with every labelled image as a query and that image left out."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError
from cbir_faiss.evaluation.classes import Classes, read_classes
from cbir_faiss.evaluation.measures import measure, summarize
from cbir_faiss.index import Index
from cbir_faiss.models import Query, Ranking, parse
from cbir_faiss.ranking.engine import whole_order
from cbir_faiss.ranking.plan import Plan, make_plan
from cbir_faiss.ranking.probe import Probe
from cbir_faiss.vectors.arrays import Doubles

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
class Evaluation(Scores):
    """The scores after the last round of feedback, if any."""

    classes: dict[str, Scores] = field(default_factory=dict)
    rounds: list["Evaluation"] = field(default_factory=list)
    """With feedback: the scores before it, and after each round."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def evaluate(
    index: Index,
    *,
    label: str | None = None,
    at: Sequence[int] = (10, 20, 40),
    rounds: int = 0,
    sample: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **ranking: Any,
) -> Evaluation:
    """Score the ranking that the other options describe, as for `Index.search`.

    The class is the metadata column `label`, or the parent folder. In each of `rounds`, the first 20
    images not yet shown are marked by their class. `sample` limits the queries to a fixed random few.
    """
    if not at or min(at) < 1 or not 0 <= rounds <= 50 or (sample is not None and sample < 1):
        raise InputError("each k and the sample must be at least 1, and rounds from 0 to 50.")
    query = Query(**dict(parse(Ranking, ranking)))
    with index.snapshot() as snapshot:
        plan = make_plan(snapshot, query)
        classes = read_classes(snapshot, snapshot.select(query.where, plan.names), label)
        positions = classes.with_company()
        if sample is not None:
            positions = np.random.default_rng(0).permutation(positions)[:sample]
        results = []
        for position in positions.tolist():
            results.append(_simulate(snapshot, plan, query, classes, position, rounds, at))
            if progress:
                progress(len(results), len(positions))
    codes = classes.codes[positions]
    by_round = [
        Evaluation(
            **summarize(vectors, at),
            classes={classes.names[code]: Scores(**summarize(vectors[codes == code], at)) for code in np.unique(codes)},
        )
        for vectors in np.array(results).swapaxes(0, 1)
    ]
    return replace(by_round[-1], rounds=by_round if rounds else [])


def _simulate(
    snapshot: Snapshot, plan: Plan, query: Query, classes: Classes, position: int, rounds: int, at: Sequence[int]
) -> list[Doubles]:
    """Return one query's measures before feedback, and after each round."""
    own = classes.slots[position : position + 1]
    probe = Probe(snapshot, snapshot.read(own)[0], int(own[0]), classes.ranks_of)
    shown: list[int] = []
    results = []
    for _ in range(rounds + 1):
        marks = {
            kind: tuple(classes.ids[each] for each in shown if (classes.codes[each] == classes.codes[position]) == good)
            for kind, good in (("relevant", True), ("irrelevant", False))
        }
        order = classes.slots.searchsorted(whole_order(probe, plan, query.model_copy(update=marks)))
        matches = classes.codes[order] == classes.codes[position]
        unseen = ~np.isin(order, shown)
        results.append(measure(matches, matches[unseen], at))
        shown += order[unseen][:MARKED_PER_ROUND].tolist()
    return results
