"""Planes of a picture that the color, texture and layout histograms share."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.descriptors.kernels import Floats, soft_cells
from cbir_faiss.descriptors.picture import Picture, intensity, levels

Mask = NDArray[np.bool_]


def opponent(picture: Picture) -> Floats:
    """Return intensity, red − green and yellow − blue, with shape (3, height, width)."""
    red, green, blue = picture.shared(levels)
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
    narrow = planes.reshape(-1, planes.shape[-1]) @ _means(planes.shape[-1], width)
    return _means(planes.shape[-2], height).T @ narrow.reshape(*planes.shape[:-1], width)


def gradients(planes: Floats) -> tuple[Floats, Floats]:
    """Return the central differences to the right and downwards, not divided by 2."""
    height, width = planes.shape[-2:]
    flat, (dx, dy) = planes.ravel(), np.empty((2, *planes.shape), np.float32)
    # On the flattened planes each difference is one tight loop. The borders, which it gets wrong, follow.
    np.subtract(flat[2:], flat[:-2], out=dx.ravel()[1:-1])
    np.subtract(flat[2 * width :], flat[: -2 * width], out=dy.ravel()[width:-width])
    dx[..., 0], dx[..., -1] = planes[..., 1 % width] - planes[..., 0], planes[..., -1] - planes[..., -2 % width]
    dy[..., 0, :] = planes[..., 1 % height, :] - planes[..., 0, :]
    dy[..., -1, :] = planes[..., -1, :] - planes[..., -2 % height, :]
    return dx, dy


def smoothed(plane: Floats, order: int = 1, margin: int = 0) -> Floats:
    """Return the plane filtered `order` times by (1, 2, 1) / 4 along both axes. Twice is a Gaussian of σ = 1."""
    wide = padded(plane, order + margin)
    flat, stride = wide.ravel(), wide.shape[1]
    for step in (1, stride) * 2 * order:
        flat = flat[:-step] + flat[step:]
    np.multiply(flat, np.float32(16**-order), out=wide.ravel()[: flat.size])
    return wide[: -2 * order, : -2 * order]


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
