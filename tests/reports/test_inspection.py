import numpy as np
import pytest
from scipy import ndimage

from cbir_faiss.errors import ImageError
from cbir_faiss.reports.inspection import GRADE_COLORS, inspect_image


def marks(sheet):
    """Count the dots in the color of a grade."""
    pixels = np.asarray(sheet)
    return sum(ndimage.label((pixels == color).all(axis=2))[1] for color in GRADE_COLORS.values())


def test_a_squares_four_corners_are_marked_at_each_of_three_thresholds():
    blank = np.zeros((120, 160), np.uint8)
    square = blank.copy()
    square[30:90, 50:110] = 255
    assert marks(inspect_image(square)) - marks(inspect_image(blank)) == 4 * 3


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1)])
def test_odd_pictures_are_drawn(shape):
    sheet = inspect_image(np.full((*shape, 3), (9, 200, 31), np.uint8))
    assert sheet.mode == "RGB"
    assert min(sheet.size) > 600


def test_an_unreadable_image_is_an_error():
    with pytest.raises(ImageError):
        inspect_image(b"not an image")
