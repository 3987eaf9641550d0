"""Feature selection by minimum redundancy and maximum relevance (Banerjee, Kundu and Maji, 2.3)."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cbir_faiss.errors import InputError
from cbir_faiss.evaluation.classes import Codes, read_classes
from cbir_faiss.index import Index
from cbir_faiss.vectors.arrays import Doubles

MOST_LEFT_OUT = 2000  # each image left out costs a tree, so larger collections use FOLDS
FOLDS = 20


@dataclass
class FeatureSelection:
    ranking: list[int]
    """Features numbered from 1, best first."""
    relevance: list[float]
    """Each feature's mutual information with the class, in bits."""
    weights: dict[str, list[float]]
    """Query weights that keep the top features alone."""
    classes: list[str]
    confusion: list[list[int]]
    """A row for each true class, and a column for each predicted one."""
    error_rate: float
    folds: int

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def discretize(values: Doubles) -> Codes:
    """Return 0, 1 or 2 for each value: below, within or above half a deviation of its column's mean."""
    offsets, half = values - values.mean(axis=0), values.std(axis=0) / 2
    states: Codes = 1 + (offsets > half).astype(np.int64) - (offsets < -half)
    return states


def mutual_information(states: Codes, other: Codes) -> Doubles:
    """Return the bits that each column of `states` shares with `other`."""
    kinds, features = int(other.max()) + 1, states.shape[1]
    cells = (np.arange(features) * 3 + states) * kinds + other[:, None]
    joint = np.bincount(cells.ravel(), minlength=features * 3 * kinds).reshape(features, 3, kinds) / len(other)
    independent = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
    ratios = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    bits: Doubles = (joint * np.log2(ratios)).sum(axis=(1, 2))
    return bits


def rank_features(values: Doubles, codes: Codes, count: int, beta: float | None = None) -> list[int]:
    """Pick `count` columns greedily, by relevance less `beta` times their redundancy with those picked.

    Without `beta` the redundancy is averaged, as mRMR does; a fixed one is Battiti's method.
    """
    states = discretize(values)
    relevance, redundancy = mutual_information(states, codes), np.zeros(values.shape[1])
    picked: list[int] = []
    for _ in range(count):
        merit = relevance - (1 / max(len(picked), 1) if beta is None else beta) * redundancy
        merit[picked] = -np.inf
        picked.append(int(merit.argmax()))
        redundancy += mutual_information(states, states[:, picked[-1]])
    return picked


def select_features(
    index: Index,
    descriptor: str = "moments-a",
    *,
    top: int = 4,
    beta: float | None = None,
    label: str | None = None,
) -> FeatureSelection:
    """Rank a descriptor's components, and test a decision tree on the `top` ones, leaving one image out.

    Args:
        index: An index whose images have classes.
        descriptor: Whose components to rank.
        top: How many of them the tree gets.
        beta: A fixed weight for redundancy. The default is its mean, as in mRMR.
        label: The metadata key of the class. The default is the parent folder.

    Returns:
        The `ranking`, the tree's `confusion` matrix, and query `weights` that keep the top components alone.

    Raises:
        InputError: An option isn't valid, or there are fewer than two classes.
    """
    from sklearn.tree import DecisionTreeClassifier

    with index.snapshot() as snapshot:
        column = snapshot.row_format.column(descriptor)
        if not 1 <= top <= column.size or not (beta is None or 0 <= beta < np.inf):
            raise InputError(f'top must be from 1 to {column.size} for "{descriptor}", and beta at least 0.')
        classes = read_classes(snapshot, snapshot.select(None, [descriptor]), label)
        labelled = np.array(sorted((classes.codes >= 0).nonzero()[0], key=classes.ids.__getitem__))
        words = snapshot.read(classes.slots[labelled], column.start, column.stop)
    values, codes = column.unpack(words).astype(np.float64), classes.codes[labelled]
    folds = len(codes) if len(codes) <= MOST_LEFT_OUT else FOLDS
    confusion = np.zeros((len(classes.names),) * 2, int)
    for fold in range(folds):
        held = np.arange(len(codes)) % folds == fold
        # Selected within the fold, or the held-out image would have had a say.
        chosen = values[:, rank_features(values[~held], codes[~held], top, beta)]
        tree = DecisionTreeClassifier(criterion="entropy", random_state=0).fit(chosen[~held], codes[~held])
        np.add.at(confusion, (codes[held], tree.predict(chosen[held])), 1)
    ranking = rank_features(values, codes, column.size, beta)
    return FeatureSelection(
        ranking=[feature + 1 for feature in ranking],
        relevance=mutual_information(discretize(values), codes).tolist(),
        weights={descriptor: [float(feature in ranking[:top]) for feature in range(column.size)]},
        classes=classes.names,
        confusion=confusion.tolist(),
        error_rate=float(1 - confusion.trace() / len(codes)),
        folds=folds,
    )
