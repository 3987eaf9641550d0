"""Reranking by diffusion over the neighbor graph of a query's best results."""

import numpy as np

from cbir_faiss.vectors.arrays import Doubles, Floats, squared_distances

POOL = 500  # the graph has this many images, however large the collection is
NEIGHBORS = 16
SHARPNESS = 6
PERSISTENCE = 0.96
STEPS = 25


def diffuse(points: Floats, sources: Doubles) -> Doubles:
    """Return how much reaches each point from the query, at the origin, and from `sources` at the points."""
    points = np.concatenate([np.zeros_like(points[:1]), points])
    count = min(NEIGHBORS, len(points) - 1)
    squared = squared_distances(points, points)
    np.fill_diagonal(squared, np.inf)
    # Measured partly by each image's own neighborhood, so that a bland image isn't everyone's neighbor.
    reach = np.partition(squared, count - 1, axis=1)[:, :count].mean(axis=1).clip(1e-12)
    scale = (reach * np.median(reach)) ** -0.25
    squared *= scale[:, None]
    squared *= scale
    near = np.divmod(
        np.flatnonzero(squared <= np.partition(squared, count - 1, axis=1)[:, count - 1, None]), len(points)
    )
    links = np.zeros_like(squared)
    links[near] = np.exp(-SHARPNESS * squared[near].clip(0, 6))
    links += links.T
    balance = links.sum(axis=1) ** -0.5
    start = reached = np.append(1, sources).astype(np.float32)
    for _ in range(STEPS):
        reached = start + PERSISTENCE * balance * (links @ (balance * reached))
    return reached[1:].astype(np.float64)
