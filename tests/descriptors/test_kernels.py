import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

from cbir_faiss.descriptors.kernels import SOFTNESS, KernelTable, soft_histogram, spread


def literal_spread(center, width, bins, wrap=False):
    edges = np.arange(bins + 1) / bins
    laps = range(-10, 11) if wrap else [0]
    mass = sum(np.diff(ndtr((edges + lap - center) / width)) for lap in laps)
    return mass / mass.sum()


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("bins", [1, 4, 20])
def test_spread_integrates_each_gaussian_over_each_bin(bins, wrap):
    centers, widths = np.random.default_rng(0).random(200), np.geomspace(1e-4, 1, 200)
    expected = [literal_spread(*kernel, bins, wrap) for kernel in zip(centers, widths, strict=True)]
    assert_allclose(spread(centers, widths, bins, wrap=wrap), expected, atol=5e-6)


def test_without_widths_the_end_of_the_range_is_the_last_bin_or_wraps_to_the_first():
    centers = np.array([0, 0.25, 0.74, 1])
    assert spread(centers, None, 4).argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert spread(centers, None, 4, wrap=True).argmax(axis=1).tolist() == [0, 1, 2, 0]


def test_a_row_does_not_depend_on_the_rows_computed_with_it():
    centers, widths = np.random.default_rng(1).random(50), np.geomspace(1e-3, 2, 50)
    alone = [spread(centers[[row]], widths[[row]], 20, wrap=True)[0] for row in range(50)]
    assert_array_equal(spread(centers, widths, 20, wrap=True), alone)


def test_a_table_computes_few_rows_at_first_and_each_once_among_threads():
    computed = []

    def compute(keys):
        computed.extend(keys.tolist())
        return np.column_stack([keys, -keys]).astype(np.float32)

    table = KernelTable(100_000, 2, compute)
    requests = np.random.default_rng(2).integers(0, 30_000, (64, 500))
    table.rows(requests[0])
    assert computed == np.unique(requests[0]).tolist()
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(table.rows, requests))
    assert_array_equal(rows, np.dstack([requests, -requests]))
    assert len(computed) == len(set(computed)) < 31_000


def test_soft_histogram_is_close_to_giving_each_sample_its_kernel():
    first, second, weights = np.random.default_rng(3).random((3, 2000))
    first, second = first**2, (first + second) / 2
    expected = sum(
        weight * np.outer(literal_spread(x, SOFTNESS / 5, 5), literal_spread(y, SOFTNESS / 3, 3))
        for x, y, weight in zip(first, second, weights, strict=True)
    )
    counts = soft_histogram((first, second), (5, 3), weights)
    assert np.abs(counts - expected).sum() < 0.02 * weights.sum()


def test_a_default_build_imports_no_slow_library():
    script = """
import sys, numpy
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.registry import DEFAULT_BUILD, TYPES
picture = Picture(numpy.random.default_rng(0).integers(0, 256, (64, 96, 3), numpy.uint8))
for name in DEFAULT_BUILD:
    TYPES[name]().describe(picture)
print(sorted({"scipy", "skimage", "cv2", "numba"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
