"""Texture and layout histograms."""

import numpy as np

from cbir_faiss.descriptors.base import Histogram, Vector
from cbir_faiss.descriptors.kernels import unit_sum
from cbir_faiss.descriptors.picture import Picture, intensity


class Patterns(Histogram):
    """Local binary patterns of the intensity."""

    @property
    def size(self) -> int:
        return 256

    def describe(self, picture: Picture) -> Vector:
        grey = picture.shared(intensity)
        height, width = grey.shape
        padded = np.pad(grey, 1, mode="edge")
        codes = np.zeros(grey.shape, np.uint8)
        for y, x in ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)):
            codes += codes + (padded[y : y + height, x : x + width] > grey + 2)
        return unit_sum(np.sqrt(np.bincount(codes.ravel(), minlength=256)))


class EdgeLayout(Histogram):
    """Gradient orientation on a 4 × 4 grid."""

    @property
    def size(self) -> int:
        return 128

    def describe(self, picture: Picture) -> Vector:
        padded = np.pad(picture.shared(intensity), 1, mode="edge")
        dx, dy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
        y, x = np.indices(dx.shape)
        cell = y * 4 // dx.shape[0] * 4 + x * 4 // dx.shape[1]
        codes = cell * 8 + np.rint(np.arctan2(dy, dx) * 8 / np.pi).astype(np.intp) % 8
        return unit_sum(np.sqrt(np.bincount(codes.ravel(), np.hypot(dx, dy).ravel(), 128)))
