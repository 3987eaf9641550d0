"""Reranking by diffusion over the neighbor graph of a query's best results."""

import numpy as np

from cbir_faiss.search.weighting import Doubles, Floats, squared_distances

POOL = 500  # the graph has this many images, however large the collection is
NEIGHBORS = 10
PERSISTENCE = 0.9


def diffuse(points: Floats, sources: Doubles) -> Doubles:
    """Return how much reaches each point from the query, at the origin, and from `sources` at the points."""
    points = np.concatenate([np.zeros_like(points[:1]), points])
    count = min(NEIGHBORS, len(points) - 1)
    distances = np.sqrt(squared_distances(points, points))
    np.fill_diagonal(distances, np.inf)
    reach = np.partition(distances, count - 1, axis=1)[:, :count].mean(axis=1).clip(1e-6)
    distances /= np.sqrt(reach[:, None] * reach)
    near = distances <= np.partition(distances, count - 1, axis=1)[:, count - 1, None]
    links = np.where(near, np.exp(-2 * distances**2), 0)
    links += links.T
    degree = np.sqrt(links.sum(axis=1)).clip(1e-12)
    links /= degree[:, None] * degree
    reached: Doubles = np.linalg.solve(np.eye(len(points)) - PERSISTENCE * links, np.append(1.0, sources))
    return reached[1:]
