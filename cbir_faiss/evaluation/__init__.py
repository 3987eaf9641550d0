"""Scoring rankings on a labelled collection, and choosing features and weights from its labels."""

from cbir_faiss.evaluation.fitting import Fit, fit_weights
from cbir_faiss.evaluation.scoring import Evaluation, evaluate
from cbir_faiss.evaluation.selection import FeatureSelection, select_features

__all__ = ["Evaluation", "FeatureSelection", "Fit", "evaluate", "fit_weights", "select_features"]
