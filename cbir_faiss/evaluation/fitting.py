"""Fitting the descriptors' weights to a labelled collection."""

from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError
from cbir_faiss.evaluation.classes import Classes, Codes, read_classes
from cbir_faiss.evaluation.measures import average_precision, found_within
from cbir_faiss.index import Index
from cbir_faiss.models import Ranking, parse
from cbir_faiss.options import RankingOptions
from cbir_faiss.ranking.plan import make_plan
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Doubles, Floats

# These bound the memory, whatever the collection's size.
MOST_QUERIES = 400
MOST_IMAGES = 2500
STEPS = (0.2, 0.1, 0.05, 0.05)
SMALLEST_GAIN = 5e-4  # in mAP: less is noise


class Fit(NamedTuple):
    weights: dict[str, float]
    before: dict[str, float]
    after: dict[str, float]
    """mAP and precision at 20, on the half of each class that the fit never saw."""
    fitted_on: int
    held_out: int


class _Half(NamedTuple):
    parts: Floats
    """Distances with shape (descriptors, queries, other images)."""
    matches: NDArray[np.bool_]
    images: int

    def ranked(self, weights: Doubles) -> NDArray[np.bool_]:
        order = np.tensordot(weights.astype(np.float32), self.parts, 1).argsort(axis=1)
        return np.take_along_axis(self.matches, order, axis=1)

    def map(self, weights: Doubles) -> float:
        return float(np.mean([average_precision(matches) for matches in self.ranked(weights)]))

    def scores(self, weights: Doubles) -> dict[str, float]:
        precision = np.mean([found_within(matches, [20]) for matches in self.ranked(weights)]) / 20
        return {"map": self.map(weights), "precision_at_20": float(precision)}


def fit_weights(index: Index, *, label: str | None = None, **ranking: Unpack[RankingOptions]) -> Fit:
    """Return weights that raise mAP on half of each class, for `Index.save_preset`.

    Args:
        index: An index whose images have classes.
        label: The metadata key of the class. The default is the parent folder.
        **ranking: The `preset` or `weights` to start from, and a `where` filter.

    Returns:
        The `weights`, and the scores `before` and `after` on the other half of each class.

    Raises:
        InputError: An option isn't valid, or there aren't two classes of four images or more.
    """
    options = parse(Ranking, ranking)
    with index.snapshot() as snapshot:
        plan = make_plan(snapshot, options)
        if plan.stages or plan.weighting.components or options.rerank or "feedback" in ranking:
            raise InputError(
                "fitting takes one weight a descriptor: no shortlist, component weights, feedback or rerank."
            )
        usable = (name for name, column in snapshot.row_format.columns.items() if column.ranks)
        names = [name for name in usable if name in plan.names or name not in snapshot.missing]
        weighting = Weighting(snapshot.row_format, dict.fromkeys(names, 1.0))
        classes = read_classes(snapshot, snapshot.select(options.where, names), label)
        training, testing = (_half(snapshot, weighting, classes, each) for each in _split(classes))
    start = np.array([plan.weighting.weights.get(name, 0.0) for name in weighting.names])
    weights = _climb(training, start)
    weights = np.round(weights / weights.max(), 4)
    return Fit(
        {name: weight for name, weight in zip(weighting.names, weights.tolist(), strict=True) if weight},
        testing.scores(start),
        testing.scores(weights),
        training.images,
        testing.images,
    )


def _split(classes: Classes) -> tuple[Codes, Codes]:
    """Deal each class's images alternately into two halves, in a fixed random order."""
    shuffled = np.random.default_rng(0).permutation(classes.with_company())
    dealt = shuffled[classes.codes[shuffled].argsort(kind="stable")]
    first = np.isin(shuffled, dealt[::2])
    return shuffled[first][:MOST_IMAGES], shuffled[~first][:MOST_IMAGES]


def _half(snapshot: Snapshot, weighting: Weighting, classes: Classes, positions: Codes) -> _Half:
    slots, codes = classes.slots[positions], classes.codes[positions]
    queries = (np.bincount(codes)[codes] > 1).nonzero()[0][:MOST_QUERIES]
    if not len(queries) or len(set(codes)) < 2:
        raise InputError("fitting holds out half of each class, so it needs two classes of four images or more.")
    blocks = weighting.measure_all(snapshot, snapshot.read(slots[queries]), slots)
    parts = np.concatenate([block.transpose(2, 0, 1).astype(np.float32) for block in blocks], axis=2)
    others = np.arange(len(slots)) != queries[:, None]
    parts = np.ascontiguousarray(parts[:, others]).reshape(len(parts), len(queries), -1)
    matches = (codes == codes[queries, None])[others].reshape(len(queries), -1)
    return _Half(parts, matches, len(slots))


def _climb(half: _Half, start: Doubles) -> Doubles:
    """Move one descriptor's share at a time, in shrinking steps, for as long as mAP rises."""
    # Shares are of each descriptor's typical distance, so that a step means the same for all.
    typical = np.median(half.parts[:, :50].reshape(len(start), -1), axis=1).astype(np.float64)
    typical[typical == 0] = 1
    shares = start * typical / (start @ typical)
    best = half.map(shares / typical)
    for step in STEPS:
        for change in (sign * step * unit for unit in np.eye(len(start)) for sign in (1, -1)):
            trial = np.maximum(shares + change, 0)
            if trial.any() and (trial != shares).any() and (score := half.map(trial / typical)) > best + SMALLEST_GAIN:
                shares, best = trial / trial.sum(), score
    weights: Doubles = shares / typical
    return weights
