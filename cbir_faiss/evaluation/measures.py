"""How good one ranking is. `matches` says, best first, whether each image is of the query's class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.vectors.arrays import Doubles

WEIGHTED_DEPTH = 100
RECALL_LEVELS = np.linspace(0, 1, 21)


def average_precision(matches: NDArray[np.bool_]) -> float:
    ranks = matches.nonzero()[0] + 1
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks))


def found_within(matches: NDArray[np.bool_], depths: Sequence[int] | NDArray[np.int64]) -> NDArray[np.intp]:
    return matches.nonzero()[0].searchsorted(depths)


def weighted_precision(matches: NDArray[np.bool_]) -> float:
    """Return the mean precision over the first 1, 2, ... 100 images (the first paper's eq. 17)."""
    depths = np.arange(1, WEIGHTED_DEPTH + 1)
    return float(np.mean(found_within(matches, depths) / depths))


def precision_curve(matches: NDArray[np.bool_]) -> Doubles:
    """Return the best precision at each of `RECALL_LEVELS` or beyond."""
    ranks = matches.nonzero()[0] + 1
    best_from = np.maximum.accumulate((np.arange(1, len(ranks) + 1) / ranks)[::-1])[::-1]
    curve: Doubles = best_from[np.ceil(RECALL_LEVELS * len(ranks) - 1e-9).astype(int).clip(1) - 1]
    return curve


def measure(matches: NDArray[np.bool_], unseen: NDArray[np.bool_], depths: Sequence[int]) -> Doubles:
    """Return every measure in one vector, so that queries can be averaged. `summarize` names them."""
    found = found_within(matches, depths)
    return np.concatenate(
        [
            found / depths,
            found / matches.sum(),
            found_within(unseen, depths) / depths,
            [weighted_precision(matches), average_precision(matches)],
            precision_curve(matches),
        ]
    )


def summarize(vectors: Doubles, depths: Sequence[int]) -> dict[str, Any]:
    means = iter(vectors.mean(axis=0).tolist())
    by_depth = {name: {depth: next(means) for depth in depths} for name in ("precision", "recall", "unseen_precision")}
    return {
        "queries": len(vectors),
        **by_depth,
        "weighted_precision": next(means),
        "map": next(means),
        "curve": list(means),
    }
