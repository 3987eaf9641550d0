"""Choosing the distance beyond which a search should say that nothing matches."""

from dataclasses import dataclass

import numpy as np

from cbir_faiss.vectors.arrays import Doubles


@dataclass
class NoMatch:
    max_distance: float
    kept: float
    """The share of queries that still get a hit of their own class."""
    refused: float
    """The share of queries that would get no hit if their class were not in the index."""


def suggest_max_distance(own: Doubles, other: Doubles) -> NoMatch:
    """Return the cut with the highest `kept` + `refused`.

    Args:
        own: Each query's distance to the nearest image of its class.
        other: Each query's distance to the nearest image of any other class.
    """
    own, other, seen = np.sort(own), np.sort(other), np.unique([own, other])
    between = (seen + np.append(seen[1:], seen[-1])) / 2
    cuts = np.array([float(f"{cut:.4g}") for cut in between])  # as it will be typed
    kept, refused = own.searchsorted(cuts, "right") / len(own), 1 - other.searchsorted(cuts, "right") / len(other)
    best = (kept + refused).argmax()
    return NoMatch(float(cuts[best]), float(kept[best]), float(refused[best]))
