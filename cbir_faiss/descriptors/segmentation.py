"""Find a picture's main objects: what differs from the color along its border."""

import numpy as np

from cbir_faiss.descriptors.background import compare_with_border
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.planes import Mask

LEAST_DIFFERENCE = 12.0  # levels; less is noise or compression
LEAST_AREA = 16  # pixels; a smaller region has no shape
LEAST_SHARE = 0.04  # of the largest region's area


def foreground(picture: Picture) -> Mask:
    """Return the picture's mask if it has one, or else the pixels that are unlike its border."""
    if picture.mask is not None:
        return picture.mask
    from skimage.filters import threshold_otsu

    border, difference = compare_with_border(picture.rgb)
    # Otsu's threshold suits a busy background. On a plain one it would cut off an object's dim parts.
    above_noise = LEAST_DIFFERENCE + 4 * np.median(difference[border])
    unlike: Mask = difference > max(min(threshold_otsu(difference.ravel()), above_noise), LEAST_DIFFERENCE)
    return unlike


def main_objects(picture: Picture, most: int) -> list[Mask]:
    """Return up to `most` connected regions of the foreground, largest first, with their holes filled.

    If nothing stands out, the whole frame is the one object.
    """
    from scipy import ndimage

    labels, _ = ndimage.label(ndimage.binary_fill_holes(picture.shared(foreground)), np.ones((3, 3)))
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    least = max(LEAST_AREA, LEAST_SHARE * areas.max())
    largest = np.argsort(-areas, kind="stable")[:most]
    return [labels == label for label in largest if areas[label] >= least] or [np.ones(labels.shape, np.bool_)]
