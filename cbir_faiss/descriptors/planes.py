"""Planes of a picture that the color, texture and layout histograms share."""

from functools import lru_cache

import numpy as np

from cbir_faiss.descriptors.kernels import Floats, soft_cells
from cbir_faiss.descriptors.picture import Picture, intensity


def opponent(picture: Picture) -> Floats:
    """Return intensity, red − green and yellow − blue, with shape (3, height, width)."""
    red, green, blue = picture.rgb.transpose(2, 0, 1).astype(np.float32, order="C")
    return np.array([picture.shared(intensity), red - green, (red + green) / 2 - blue])


def halved(picture: Picture) -> Floats:
    """Return the opponent planes at half the size, where JPEG has kept their color."""
    planes = picture.shared(opponent)
    return shrink(planes, *_half_shape(picture))


def halved_gradients(picture: Picture) -> tuple[Floats, Floats]:
    """Return the gradients of the `halved` planes."""
    return gradients(picture.shared(halved))


def halved_mask(picture: Picture) -> Floats | None:
    """Return how far each pixel of the `halved` planes counts, or None if all do."""
    return None if picture.mask is None else shrink(picture.mask.astype(np.float32), *_half_shape(picture))


def shrink(planes: Floats, height: int, width: int) -> Floats:
    """Return the means over a grid of overlapping cells on the last two axes."""
    return _means(planes.shape[-2], height).T @ planes @ _means(planes.shape[-1], width)


def gradients(planes: Floats) -> tuple[Floats, Floats]:
    """Return the central differences to the right and downwards, not divided by 2."""
    wide = padded(planes, 1)
    return wide[..., 1:-1, 2:] - wide[..., 1:-1, :-2], wide[..., 2:, 1:-1] - wide[..., :-2, 1:-1]


def smoothed(plane: Floats) -> Floats:
    """Return the plane filtered by (1, 2, 1) / 4 along both axes."""
    wide = padded(plane, 1)
    for _ in range(2):
        wide = wide[1:] + wide[:-1]
        wide = wide[:, 1:] + wide[:, :-1]
    return wide / np.float32(16)


def padded(planes: Floats, margin: int) -> Floats:
    """Repeat the border of the last two axes, as `np.pad` does at several times the cost."""
    *others, height, width = planes.shape
    wide = np.empty((*others, height + 2 * margin, width + 2 * margin), np.float32)
    middle = wide[..., margin:-margin, :]
    middle[..., margin:-margin] = planes
    middle[..., :margin], middle[..., -margin:] = planes[..., :1], planes[..., -1:]
    wide[..., :margin, :], wide[..., -margin:, :] = middle[..., :1, :], middle[..., -1:, :]
    return wide


def offsets(length: int) -> Floats:
    """Return each pixel's offset from the middle of an axis, as a share of its length."""
    return ((np.arange(length) + 0.5) / length - 0.5).astype(np.float32)


@lru_cache(256)
def center_weights(shape: tuple[int, ...], radius: float) -> Floats:
    """Return a flattened Gaussian that is 1 in the middle; `radius` is its σ as a share of each side."""
    y, x = (np.exp(-0.5 * (offsets(length) / radius) ** 2) for length in shape)
    return np.outer(y, x).ravel()


def _half_shape(picture: Picture) -> tuple[int, int]:
    height, width, _ = picture.rgb.shape
    return (height + 1) // 2, (width + 1) // 2


@lru_cache(1024)
def _means(length: int, cells: int) -> Floats:
    if length < cells:  # some cells hold no pixel, so it is they that divide among the pixels
        return soft_cells(cells, length).T
    shares = soft_cells(length, cells)
    means: Floats = shares / shares.sum(axis=0)
    return means
