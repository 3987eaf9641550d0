import numpy as np
import pytest

from cbir_faiss.descriptors.background import without_background
from cbir_faiss.descriptors.picture import Picture

Y, X = np.indices((64, 96))
DISTANCE = np.hypot(Y - 32, X - 48)


def scene(backdrop, *parts):
    pixels = np.zeros((64, 96, 3)) + backdrop
    for where, color in parts:
        pixels[where] = color
    return Picture(pixels.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    "backdrop",
    [255, 0, (40, 90, 200), 180 + Y[..., None], np.random.default_rng(0).normal(200, 4, (64, 96, 3))],
    ids=["white", "black", "blue", "gradient", "noisy"],
)
def test_the_mask_is_the_object(backdrop):
    mask = without_background(scene(backdrop, (DISTANCE < 20, (200, 40, 40)))).mask
    assert mask[DISTANCE < 18].all()
    assert not mask[DISTANCE >= 20].any()


@pytest.mark.parametrize(("inside", "counts"), [(255, False), (243, True)])
def test_a_hole_is_backdrop_and_a_pale_part_is_object(inside, counts):
    picture = scene(255, (DISTANCE < 20, 60), (DISTANCE < 8, inside))
    assert without_background(picture).mask[32, 48] == counts


def test_an_object_may_touch_the_border_or_be_thin():
    assert without_background(scene(255, ((Y > 30) & (abs(X - 48) < 15), 60))).mask[60, 48]
    assert without_background(scene(255, (X == 48, 60))).mask.sum() == 64


@pytest.mark.parametrize(
    "picture",
    [
        scene(np.random.default_rng(0).integers(0, 256, (64, 96, 3))),
        scene((100, 160, 240), (Y > 32, (60, 140, 40))),
        scene(0, ((abs(Y - 31.5) < 30) & (abs(X - 47.5) < 46), 200)),
        scene(255),
        Picture(np.zeros((1, 1, 3), np.uint8)),
        Picture(np.zeros((1, 96, 3), np.uint8)),
    ],
    ids=["clutter", "landscape", "thin frame", "blank", "1×1", "one row"],
)
def test_without_an_object_on_a_backdrop_nothing_changes(picture):
    assert without_background(picture) is picture
