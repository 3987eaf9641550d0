import numpy as np
import pytest

from cbir_faiss.ann.fast_scan import FastScanIndex
from cbir_faiss.ann.interface import Allowed
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec


@pytest.mark.parametrize("scale", [1e-6, 1, 255, 1e9])
def test_a_vector_is_its_own_first_candidate_at_any_scale(scale):
    row_format = RowFormat({"mine": Spec(type="vectors", size=48, metric="euclidean")})
    vectors = scale * np.random.default_rng(0).normal(size=(600, 48))
    rows = np.array([row_format.pack({"mine": vector}, ("mine",)) for vector in vectors])
    index = FastScanIndex.train(list(row_format.columns.values()), rows, np.arange(600))
    index.add(rows)
    assert np.ravel(list(index.candidates({"mine": 1}, rows, 1, Allowed(None, 600)))).tolist() == list(range(600))
