"""Relevance feedback that learns from the marks, by kernel ridge regression."""

import numpy as np

from cbir_faiss.search.weighting import Doubles, Floats, squared_distances

WIDTH = 1.0
RIDGE = 0.1


def relevance(candidates: Floats, relevant: Floats, irrelevant: Floats) -> Doubles:
    """Return a score for each candidate point: near 1 beside a relevant point, near −1 beside another."""
    marked = np.concatenate([relevant, irrelevant])
    targets = np.repeat([1.0, -1.0], [len(relevant), len(irrelevant)])
    to_marks = squared_distances(candidates, marked)
    width = WIDTH * float(to_marks.mean()) or 1.0
    kernel = np.exp(squared_distances(marked, marked) / -width, dtype=np.float64)
    strengths = np.linalg.solve(kernel + RIDGE * np.eye(len(marked)), targets)
    scores: Doubles = np.exp(to_marks / -width) @ strengths
    return scores
