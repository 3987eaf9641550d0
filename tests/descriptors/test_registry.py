import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.descriptors.registry import DEFAULT_BUILD, TYPES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def plain(color):
    return np.full((64, 96, 3), color, np.uint8)


PICTURES = {
    "black": Picture(plain(0)),
    "white": Picture(plain(255)),
    "grey": Picture(plain(128)),
    "one color": Picture(plain((255, 0, 0))),
    "1×1": Picture(noise(1, 1)),
    "one row": Picture(noise(1, 96)),
    "one column": Picture(noise(96, 1)),
    "thin": Picture(noise(3, 96)),
    "noise": Picture(noise(64, 96)),
    "one pixel masked": Picture(noise(64, 96), np.arange(64 * 96).reshape(64, 96) == 97),
}


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("name", [name for name in TYPES if not name.startswith("embedding")])
def test_degenerate_pictures_give_valid_vectors(name, picture):
    descriptor = TYPES[name]()
    vector = descriptor.describe(PICTURES[picture])
    assert (vector.shape, vector.dtype) == ((descriptor.size,), np.float32)
    assert np.isfinite(vector).all()
    if descriptor.metric == "intersection":
        assert vector.min() >= 0
        assert vector.sum() == pytest.approx(1, abs=1e-5)


def test_sharing_a_picture_changes_no_vector():
    shared = Picture(noise(64, 96))
    for name in (*DEFAULT_BUILD, *DEFAULT_BUILD):
        descriptor = TYPES[name]()
        assert_array_equal(descriptor.describe(shared), descriptor.describe(Picture(shared.rgb)), name)


@pytest.mark.parametrize("preset", WEIGHTS)
def test_presets_need_only_a_default_build(preset):
    assert set(WEIGHTS[preset]) <= set(DEFAULT_BUILD)
