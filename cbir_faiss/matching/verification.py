"""Deciding from stored features whether two images show the same picture.

Keypoints that agree on a placement are not enough, because a shared caption, watermark or app's frame has those too.
So one of the two pictures must be present in the other: where they overlap, most of its detail is found again.
An edit adds detail to a picture and hides little, whereas two pictures under one watermark each have their own.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbir_faiss.descriptors.keypoints import LOW_DETAIL, THUMBNAIL, LocalFeatures, orientations
from cbir_faiss.matching.geometry import Array, Placement, corners, placements, project
from cbir_faiss.vectors.arrays import squared_distances

FEWEST_INLIERS = 5
MOST_STRETCH = 2.5  # of one direction against the other
LEAST_SUPPORT = 0.45  # the share of a picture's keypoints, within the overlap, that are near an inlier
# By the share of a picture that lies within the other's frame, the share of its detail there that must agree.
# Pictures that overlap only in part are more often two shots of one scene than two crops of one photo.
OVERLAPS, AGREEMENTS = (0.39, 0.4, 0.7, 0.95), (2, 0.97, 0.95, 0.7)
LEAST_CORRELATION = 0.6  # of a small window, for it to agree
FAINT = 4.0  # the standard deviation of a window, in levels, that counts as half of full detail
_CENTERS = (np.indices((THUMBNAIL, THUMBNAIL)).reshape(2, -1)[::-1].T + 0.5) / THUMBNAIL


class Shared(NamedTuple):
    """What two pictures share. Regions are four corners, as shares of each picture's width and height."""

    score: float
    first_region: Array
    second_region: Array


class _Side(NamedTuple):
    """One picture of a placement. `matrix` takes its unit square to the other's, and `zoom` its pixels."""

    features: LocalFeatures
    inliers: Array
    matrix: Array
    zoom: float


def verify(first: LocalFeatures, second: LocalFeatures) -> Shared | None:
    """Return what the two pictures share, or None unless they match."""
    for placement in placements(first.points, second.points):
        if len(placement.first) >= FEWEST_INLIERS and (shared := _verify_placement(first, second, placement)):
            return shared
    return _plain_copy(first, second) if min(len(first.points), len(second.points)) < LOW_DETAIL else None


def _verify_placement(first: LocalFeatures, second: LocalFeatures, placement: Placement) -> Shared | None:
    center = first.points["place"][placement.first].mean(axis=0, dtype=float)
    moved = project(placement.matrix, center + np.array([[0, 0], [1, 0], [0, 1]]))
    jacobian = (moved[1:] - moved[0]).T
    most, least = np.linalg.svd(jacobian, compute_uv=False)
    if not most < MOST_STRETCH * least:
        return None
    forward = np.diag([*(1 / np.array(second.size)), 1]) @ placement.matrix @ np.diag([*first.size, 1])
    zoom = (most * least) ** 0.5
    one = _Side(first, placement.first, forward, zoom)
    two = _Side(second, placement.second, np.linalg.inv(forward), 1 / zoom)
    jacobian = jacobian * first.size / np.array(second.size)[:, None]
    if abs(np.linalg.det(jacobian)) >= 1:
        agreements = _agreements(one, two, jacobian)
    else:
        agreements = _agreements(two, one, np.linalg.inv(jacobian))[::-1]
    inliers = len(placement.first)
    for own, other, agreement in sorted(
        zip((one, two), (two, one), agreements, strict=True), key=lambda each: -each[2]
    ):
        overlap, support = _support(own, other)
        # The fewer the inliers, the likelier that they agree by chance, and the more the pixels must say.
        needed = max(np.interp(overlap, OVERLAPS, AGREEMENTS), 1.03 - inliers / 100)
        if agreement >= needed and support >= LEAST_SUPPORT:
            return Shared(agreement * inliers / (inliers + 10), *_regions(one.matrix, two.matrix))
    return None


def _agreements(coarse: _Side, fine: _Side, jacobian: Array) -> list[float]:
    """Return for both pictures the share of their detail, within the overlap, that the other's pixels repeat.

    They are compared on the thumbnail of `coarse`, which has fewer pixels there.
    """
    there = project(coarse.matrix, _CENTERS)
    steps = np.linalg.norm(jacobian, axis=1)  # how many fine pixels a coarse one spans, along x and y
    # A pixel on the edge of the overlap also shows what lies beside it.
    inside = (np.abs(there - 0.5) <= 0.5 - 0.5 * steps / THUMBNAIL).all(axis=1).reshape(THUMBNAIL, THUMBNAIL)
    if inside.sum() < 16:
        return [0, 0]
    sigmas = (0.35 * steps).clip(0.1, 8)
    smooth = cv2.GaussianBlur(fine.features.thumbnail.astype(np.float32), (0, 0), sigmaX=sigmas[0], sigmaY=sigmas[1])
    places = (there * THUMBNAIL - 0.5).astype(np.float32).reshape(THUMBNAIL, THUMBNAIL, 2)
    warped = cv2.remap(smooth, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    mask = inside.astype(np.float32)

    def local_means(planes: list[Array], side: int, sigma: float) -> list[Array]:
        weights = cv2.GaussianBlur(mask, (side, side), sigma) + 1e-9
        return [cv2.GaussianBlur(plane * mask, (side, side), sigma) / weights for plane in planes]

    a, b = local_means([coarse.features.thumbnail - np.float32(128), warped - 128], 3, 0.6)
    mean_a, mean_b, aa, bb, ab = (each[inside] for each in local_means([a, b, a * a, b * b, a * b], 9, 1.5))
    variances = np.abs(aa - mean_a**2), np.abs(bb - mean_b**2)
    agrees = ab - mean_a * mean_b > LEAST_CORRELATION * np.sqrt(variances[0] * variances[1])
    shares = []
    for side, spots, variance in zip((coarse, fine), (_CENTERS, there), variances, strict=True):
        detail = variance / (variance + FAINT**2) * side.features.worth(spots[inside.ravel()] * side.features.size)
        shares.append(float(detail[agrees].sum() / (detail.sum() + 1e-9)))
    return shares


def _support(own: _Side, other: _Side) -> tuple[float, float]:
    """Return the share of a picture's keypoints that are in the overlap, and the share of those near an inlier.

    Thumbnails are too coarse to tell one page of text from another, but keypoints are not.
    """
    points = own.features.points
    places = points["place"].astype(np.float32)
    worth = own.features.worth(places)
    within = (np.abs(project(own.matrix, places / own.features.size) - 0.5) < 0.5).all(axis=1)
    visible = within & (points["scale"] * own.zoom >= other.features.points["scale"].min())  # to the other too
    visible[own.inliers] = True
    spacing = (np.prod(np.ptp(places[visible], axis=0)) / visible.sum()) ** 0.5
    distances = squared_distances(places[visible], places[own.inliers]).min(axis=1)
    return float(np.average(within, weights=worth)), float(
        np.average(distances <= (2 * spacing) ** 2, weights=worth[visible])
    )


def _regions(forward: Array, backward: Array) -> tuple[Array, Array]:
    """Return the overlap in both pictures: a rectangle in the one that it fills more, and its outline in the other."""
    unit = corners((1, 1))
    edges = np.linspace(unit, np.roll(unit, 1, axis=0), 64).reshape(-1, 2)
    rectangles = []
    for there, back in ((forward, backward), (backward, forward)):
        # The overlap is bounded by the parts of each picture's edge that lie within the other picture.
        bounds = np.concatenate([edges[_within(project(there, edges))], project(back, edges)])
        bounds = bounds[_within(bounds)].clip(0, 1)
        rectangles.append(bounds.min(axis=0, initial=1) * (1 - unit) + bounds.max(axis=0, initial=0) * unit)
    first, second = rectangles
    if np.ptp(first, axis=0).prod() >= np.ptp(second, axis=0).prod():
        return first, project(forward, first).clip(0, 1)
    return project(backward, second).clip(0, 1), second


def _within(places: Array) -> Array:
    return np.asarray((np.abs(places - 0.5) <= 0.502).all(axis=1))


def _plain_copy(first: LocalFeatures, second: LocalFeatures) -> Shared | None:
    """Compare two whole pictures, in every orientation that gives them one shape."""
    unit = corners((1, 1))
    tolerance = 4 + float(np.ptp(first.thumbnail)) / 12
    turned = zip(*map(orientations, (second.thumbnail, second.colors, unit[[[0, 1], [3, 2]]])), strict=True)
    for position, (thumbnail, colors, square) in enumerate(turned):
        size = second.size[::-1] if position % 2 else second.size
        if np.abs(np.subtract(size, first.size)).max() > 0.02 * max(size):
            continue
        differences = np.abs(cv2.GaussianBlur(first.thumbnail - thumbnail.astype(np.float32), (3, 3), 0))
        if differences.max() <= tolerance and np.abs(first.colors - colors.astype(int)).max() <= 8:
            return Shared(max(1 - float(differences.mean()) / 8, 0), unit, square[[0, 0, 1, 1], [0, 1, 1, 0]])
    return None
