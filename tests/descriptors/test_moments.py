import math

import numpy as np
import pytest
from skimage import data as samples
from skimage import measure

from cbir_faiss.descriptors.corners import corner_signature
from cbir_faiss.descriptors.moments import MomentsA, MomentsB, first_invariant
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.images.decode import decode


def literal_c1c2c3(rgb):
    def angles(r, g, b):
        if r == g == b == 0:
            return [math.pi / 4] * 3
        return [math.atan2(r, max(g, b)), math.atan2(g, max(r, b)), math.atan2(b, max(r, g))]

    return np.array([[angles(*pixel) for pixel in row] for row in rgb.tolist()])


def hu(plane):
    return measure.moments_hu(measure.moments_normalized(measure.moments_central(plane)))[0]


@pytest.fixture(scope="module")
def photo():
    rgb = decode(samples.coffee(), 96).pixels.copy()
    rgb[:9, :9] = 0
    return rgb


@pytest.mark.parametrize(("background", "threshold"), [(1, 0.8), (0, 0.8), (0, 0.6)])
@pytest.mark.parametrize(("kind", "planes"), [(MomentsA, literal_c1c2c3), (MomentsB, lambda rgb: rgb / 255)])
def test_features_match_scikit_image(photo, kind, planes, background, threshold):
    corners = corner_signature(Picture(photo), threshold) > 0
    whole = list(np.moveaxis(planes(photo), 2, 0))
    expected = [hu(plane) for plane in whole + [np.where(corners, plane, background) for plane in whole]]
    features = kind(background=background, threshold=threshold).describe(Picture(photo))
    assert corners.any()
    assert features == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("descriptor", [MomentsA(), MomentsB(background=0)], ids=repr)
@pytest.mark.parametrize("move", [np.rot90, np.fliplr])
def test_turning_or_mirroring_changes_nothing(photo, descriptor, move):
    assert descriptor.describe(Picture(move(photo))) == pytest.approx(descriptor.describe(Picture(photo)), 1e-4)


def test_shading_changes_set_b_but_not_set_a(photo):
    dim, bright = Picture(photo // 2), Picture(photo // 2 * 2)
    assert MomentsA().describe(dim)[:3] == pytest.approx(MomentsA().describe(bright)[:3])
    assert MomentsB().describe(dim)[:3] == pytest.approx(2 * MomentsB().describe(bright)[:3])


def test_log_scaling(photo):
    plain = MomentsA().describe(Picture(photo))
    assert MomentsA(log=True).describe(Picture(photo)) == pytest.approx(np.log(plain))


def test_an_empty_plane_and_a_point_give_zero():
    planes = np.zeros((2, 64, 96))
    planes[1, 63, 95] = 1 / 255
    assert first_invariant(planes) == pytest.approx([0, 0], abs=1e-6)


def test_a_mask_leaves_the_background_out(photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[10:50, 20:70] = True
    cropped = MomentsB().describe(Picture(photo[10:50, 20:70]))
    assert MomentsB().describe(Picture(photo, mask))[:3] == pytest.approx(cropped[:3])
