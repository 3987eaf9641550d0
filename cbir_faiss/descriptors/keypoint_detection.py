"""Finding a picture's keypoints, and describing the patch around each.

Keypoints are extrema of the difference of Gaussians, as in SIFT. Each is turned toward its patch's intensity
centroid, as in ORB. A patch is described by its lowest cosine frequencies, so that one matrix product describes all
points, and mirroring only changes signs.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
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

_KERNELS = [cv2.getGaussianKernel(2 * round(3 * sigma) + 1, sigma, cv2.CV_32F) for sigma in np.diff(SIGMAS**2) ** 0.5]
_CUBE = np.indices((4, 3, 3)).reshape(3, -1).T - 1
_AROUND = np.ones((3, 3), np.uint8)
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
    """Return up to `count` keypoints of a (height, width) picture, spread over it."""
    octaves = list(_octaves(grey.astype(np.float32)))
    found = [_extrema(levels) for levels in octaves]
    octave = np.repeat(np.arange(len(found)), [len(each) for each in found])
    x, y, level, strength = np.concatenate(found).T
    zoom = np.exp2(octave, dtype=np.float32)
    places = np.column_stack([x, y]) * zoom[:, None] + 0.5
    scales = float(SIGMAS[0]) * np.exp2(level / STEPS) * zoom
    # Large points are favored, as they are all that a small copy has.
    kept = np.sort(_spread(places / grey.shape[::-1], strength * scales**0.8, count))
    points = np.zeros(len(kept), POINT)
    points["place"], points["scale"] = places[kept], scales[kept]
    points["angle"], points["patch"] = _describe(octaves, octave[kept], x[kept], y[kept], level[kept])
    return points


def _square(pixels: Array, side: int) -> Array:
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)


def _octaves(plane: Array) -> Iterator[Array]:
    """Yield the picture blurred by each of `SIGMAS`, and then the same at half the size, and so on."""
    plane = cv2.GaussianBlur(plane, (7, 7), (SIGMAS[0] ** 2 - 0.25) ** 0.5)  # pixels are already blurred by ½
    while True:
        levels = np.empty((len(SIGMAS), *plane.shape), np.float32)
        levels[0] = plane
        for step, kernel in enumerate(_KERNELS):
            cv2.sepFilter2D(levels[step], -1, kernel, kernel, levels[step + 1])
        yield levels
        plane = levels[STEPS, ::2, ::2]
        if min(plane.shape) < PATCH:
            return


def _extrema(levels: Array) -> Array:
    """Return a row for each extremum in one octave: its x, y and level between the samples, and its strength."""
    _, height, width = levels.shape
    area, flat = height * width, levels.ravel()
    at = np.concatenate(
        [step * area + _peaks(cv2.absdiff(levels[step + 1], levels[step])) for step in range(1, STEPS + 1)]
    )
    # The 3 × 3 × 3 differences of Gaussians around each peak, by level, y and x.
    offsets = _CUBE @ [area, width, 1]
    cubes = np.diff(flat[offsets[:, None] + at].reshape(4, 3, 3, -1), axis=0)
    highest = np.abs(cubes[1, 1, 1]) >= np.abs(cubes).max(axis=(0, 1, 2))
    at, cubes = at[highest], cubes[..., highest]

    before, after = (np.array([cubes[1, 1, side], cubes[1, side, 1], cubes[side, 1, 1]]) for side in (0, 2))
    curvature = before + after - 2 * cubes[1, 1, 1]
    twist = (cubes[1, 2, 2] + cubes[1, 0, 0] - cubes[1, 2, 0] - cubes[1, 0, 2]) / 4
    determinant = curvature[0] * curvature[1] - twist**2
    position = np.array(np.unravel_index(at, levels.shape)[::-1], np.float32)
    position += ((before - after) / (2 * curvature + 1e-9)).clip(-0.49, 0.49)  # the top of a parabola
    strength = np.sqrt(np.abs(determinant)) * np.exp2(2 * position[2] / STEPS)
    rows: Array = np.vstack([position, strength]).T[determinant * MOST_ELONGATED > (curvature[0] + curvature[1]) ** 2]
    return rows


def _peaks(plane: Array) -> Array:
    """Return the flat positions of a plane's local maxima, but for faint ones and those at its edge."""
    peaks = plane >= np.maximum(cv2.dilate(plane, _AROUND), FAINTEST)
    peaks[:2] = peaks[-2:] = peaks[:, :2] = peaks[:, -2:] = False
    return np.flatnonzero(peaks)


def _spread(places: Array, strengths: Array, count: int) -> Array:
    """Choose strong points, but from all over the picture: text would otherwise take them all."""
    cells = (places * GRID).astype(int) @ [1, GRID]
    order = np.lexsort((-strengths, cells))
    rank_in_cell = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    chosen: Array = order[np.argsort((rank_in_cell + 1) / strengths[order] ** 0.7)[:count]]
    return chosen


def _describe(octaves: list[Array], octave: Array, x: Array, y: Array, level: Array) -> tuple[Array, Array]:
    """Return each point's angle and vector. The points are in order of `octave`, and placed within it."""
    scales = float(SIGMAS[0]) * np.exp2(level / STEPS)
    # An octave's levels lie one below the other, so that one call samples them all.
    heights = np.array([levels.shape[1] for levels in octaves], np.float32)[octave, None]
    tops = np.rint(level)[:, None] * heights
    starts = np.searchsorted(octave, np.arange(len(octaves) + 1)).tolist()

    def patches(cosines: Array, sines: Array) -> Array:
        across = np.column_stack([cosines, -sines, x]) @ _SAMPLES
        down = np.minimum(np.maximum(np.column_stack([sines, cosines, y]) @ _SAMPLES, 0), heights - 1) + tops
        sampled: Array = np.empty_like(across)
        for levels, (start, stop) in zip(octaves, pairwise(starts), strict=True):
            if start < stop:
                stacked, places = levels.reshape(-1, levels.shape[2]), (across[start:stop], down[start:stop])
                sampled[start:stop] = cv2.remap(stacked, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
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
