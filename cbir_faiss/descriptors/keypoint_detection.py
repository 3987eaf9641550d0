"""Finding a picture's keypoints, and describing the patch around each.

Keypoints are extrema of the difference of Gaussians, as in SIFT. Each is turned toward its patch's intensity
centroid, as in ORB. A patch is described by its lowest cosine frequencies, so that one matrix product describes all
points, and mirroring only changes signs.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.descriptors.keypoints import COLORS, FREQUENCIES, LENGTH, PLAIN, POINT, THUMBNAIL, LocalFeatures, Points

Array: TypeAlias = NDArray[Any]

STEPS = 3  # scales in an octave
SIGMAS = 1.1 * 2 ** (np.arange(STEPS + 3) / STEPS)
FAINTEST = 0.35  # the least difference of Gaussians, in levels of 255
MOST_ELONGATED = 16  # trace² / determinant of the Hessian. Beyond it, a point can slide along an edge.
GRID = 6  # points are shared out among this many parts of each side
PATCH = 12  # samples along a patch's side, one scale apart
BACKGROUND_SHARE = 0.08  # a grey level that covers this much of a picture is a plain background

_OFFSETS = np.arange(PATCH, dtype=np.float32) - (PATCH - 1) / 2
_SAMPLES = np.stack([np.tile(_OFFSETS, PATCH), _OFFSETS.repeat(PATCH), np.ones(PATCH**2, np.float32)])
_CENTROID = (_SAMPLES[:2] * np.exp(-np.square(_SAMPLES[:2]).sum(axis=0) / 8)).T


def local_features(rgb: NDArray[np.uint8], count: int) -> LocalFeatures:
    """Return up to `count` keypoints of (height, width, 3) pixels, and the small squares that verify a match."""
    grey: Array = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    shares = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel() / grey.size
    background = np.convolve(shares > BACKGROUND_SHARE, np.ones(9), "same") > 0  # JPEG's noise spreads a level
    plain = cv2.LUT(grey, background * np.uint8(255))
    squares = _square(grey, THUMBNAIL), _square(plain, PLAIN), _square(rgb, COLORS)
    return LocalFeatures((grey.shape[1], grey.shape[0]), find_points(grey, count), *squares)


def find_points(grey: Array, count: int) -> Points:
    """Return up to `count` keypoints of a (height, width) picture, spread over it, with the most useful first."""
    octaves = list(_octaves(grey.astype(np.float32)))
    found = [_extrema(levels) for levels in octaves]
    octave = np.repeat(np.arange(len(found)), [len(each) for each in found])
    extrema = np.concatenate(found)
    zoom = np.exp2(octave, dtype=np.float32)
    places = extrema[:, :2] * zoom[:, None] + 0.5
    scales = float(SIGMAS[0]) * np.exp2(extrema[:, 2] / STEPS) * zoom
    # Large points are favored, as they are all that a small copy has.
    kept = _spread(places / grey.shape[::-1], extrema[:, 3] * scales**0.8, count)
    points = np.zeros(len(kept), POINT)
    points["place"], points["scale"] = places[kept], scales[kept]
    level = octave[kept] * len(SIGMAS) + np.rint(extrema[kept, 2]).astype(int)
    planes = [plane for levels in octaves for plane in levels]
    points["angle"], points["patch"] = _describe(planes, level, extrema[kept, :2], (scales / zoom)[kept])
    return points


def _square(pixels: Array, side: int) -> Array:
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)


def _octaves(plane: Array) -> Iterator[Array]:
    """Yield the picture blurred by each of `SIGMAS`, and then the same at half the size, and so on."""
    plane = cv2.GaussianBlur(plane, (7, 7), (SIGMAS[0] ** 2 - 0.25) ** 0.5)  # pixels are already blurred by ½
    while True:
        levels = np.empty((len(SIGMAS), *plane.shape), np.float32)
        levels[0] = plane
        for step, sigma in enumerate(np.sqrt(np.diff(SIGMAS**2)).tolist()):
            width = 2 * round(3 * sigma) + 1
            cv2.GaussianBlur(levels[step], (width, width), sigma, levels[step + 1])
        yield levels
        plane = levels[STEPS, ::2, ::2]
        if min(plane.shape) < PATCH:
            return


def _extrema(levels: Array) -> Array:
    """Return a row for each extremum in one octave: its x, y and level between the samples, and its strength."""
    differences = levels[1:] - levels[:-1]
    _, height, width = differences.shape
    sizes = np.abs(differences)
    around = cv2.dilate(sizes.reshape(-1, width), np.ones((3, 3), np.uint8)).reshape(sizes.shape)
    peaks = (sizes[1:-1] >= np.maximum(np.maximum(around[:-2], around[2:]), around[1:-1])) & (sizes[1:-1] > FAINTEST)
    peaks[:, :2] = peaks[:, -2:] = peaks[:, :, :2] = peaks[:, :, -2:] = False
    at, flat = np.flatnonzero(peaks) + height * width, differences.ravel()

    strides = np.array([[1], [width], [height * width]])
    before, after = flat[at - strides], flat[at + strides]
    curvature = before + after - 2 * flat[at]
    twist = (flat[at + width + 1] + flat[at - width - 1] - flat[at + width - 1] - flat[at - width + 1]) / 4
    determinant = curvature[0] * curvature[1] - twist**2
    position = np.array(np.unravel_index(at, differences.shape)[::-1], np.float32)
    position += ((before - after) / (2 * curvature + 1e-9)).clip(-0.49, 0.49)  # the top of a parabola
    strength = np.sqrt(np.abs(determinant)) * np.exp2(2 * position[2] / STEPS)
    rows: Array = np.vstack([position, strength]).T[determinant * MOST_ELONGATED > (curvature[0] + curvature[1]) ** 2]
    return rows


def _spread(places: Array, strengths: Array, count: int) -> Array:
    """Choose strong points, but from all over the picture: text would otherwise take them all."""
    cells = (places * GRID).astype(int) @ [1, GRID]
    order = np.lexsort((-strengths, cells))
    rank_in_cell = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    chosen: Array = order[np.argsort((rank_in_cell + 1) / strengths[order] ** 0.7)[:count]]
    return chosen


def _describe(planes: list[Array], level: Array, places: Array, scales: Array) -> tuple[Array, Array]:
    """Return each point's angle and vector. `level` says in which of the `planes` it lies."""
    members = [(planes[each], np.flatnonzero(level == each)) for each in np.unique(level)]

    def patches(cosines: Array, sines: Array) -> Array:
        x = np.column_stack([cosines, -sines, places[:, 0]]) @ _SAMPLES
        y = np.column_stack([sines, cosines, places[:, 1]]) @ _SAMPLES
        sampled: Array = np.empty_like(x)
        for plane, some in members:
            sampled[some] = cv2.remap(plane, x[some], y[some], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return sampled

    centroids = patches(scales, 0 * scales) @ _CENTROID
    angles = np.arctan2(centroids[:, 1], centroids[:, 0])
    vectors = patches(scales * np.cos(angles), scales * np.sin(angles)) @ _basis()
    vectors *= LENGTH / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)
    return angles, vectors.round().clip(-127, 127)


@cache
def _basis() -> Array:
    """Return windowed cosines that ignore a patch's mean. The higher ones, which photos have less of, are stronger."""
    phases = np.pi * (np.arange(PATCH) + 0.5) / PATCH
    window = np.sqrt(np.outer(np.sin(phases), np.sin(phases))).ravel()
    waves = np.array([np.outer(np.cos(v * phases), np.cos(u * phases)).ravel() for v, u in FREQUENCIES])
    waves *= window * (np.linalg.norm(FREQUENCIES, axis=1) ** 1.4 / np.linalg.norm(waves, axis=1))[:, None]
    waves -= waves.sum(axis=1, keepdims=True) * window / window.sum()
    return waves.T.astype(np.float32)
