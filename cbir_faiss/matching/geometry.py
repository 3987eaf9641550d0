"""Finding how one picture lies in another, from their keypoints."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.descriptors.keypoints import LENGTH, MIRROR, Points

Array: TypeAlias = NDArray[Any]

PAIRS = 96  # the likeliest pairs of points, among which agreement is sought
FEWEST_AGREEING = 4
LEAST_SIMILARITY = 0.75  # the cosine between the patches of a pair
GUESSES = 2  # a watermark may agree on one placement, and the picture under it on another
PLENTY = 100  # inliers, beyond which more would not change the fit
FEWEST_FOR_PERSPECTIVE = 14  # with fewer pairs, a homography would bend to fit their errors


class Placement(NamedTuple):
    """How one picture lies in another, and the pairs of points that say so."""

    matrix: Array
    """A 3 × 3 homography from the first picture's pixels to the second's."""
    first: Array
    """The positions of the inliers among the first picture's points."""
    second: Array


class _Frames(NamedTuple):
    """Points as complex numbers: their places, and arrows whose length is their scale."""

    places: Array
    arrows: Array

    @classmethod
    def of(cls, points: Points) -> "_Frames":
        arrows = points["scale"].astype(np.float32) * np.exp(1j * points["angle"].astype(np.float32))
        return cls(_complex(points["place"]), arrows)

    def take(self, positions: Array, mirrored: bool = False) -> "_Frames":
        places, arrows = self.places[positions], self.arrows[positions]
        return _Frames(places.conj(), arrows.conj()) if mirrored else _Frames(places, arrows)


def placements(first: Points, second: Points) -> Iterator[Placement]:
    """Yield the ways in which several points of the first picture agree to lie in the second, likeliest first."""
    if min(len(first), len(second)) < FEWEST_AGREEING:
        return
    frames, other_frames = _Frames.of(first), _Frames.of(second)
    patches, other_patches = first["patch"] / np.float32(LENGTH), second["patch"] / np.float32(LENGTH)
    guesses = []
    for mirrored in (False, True):
        similarities = (patches * MIRROR if mirrored else patches) @ other_patches.T
        nearest = similarities.argmax(axis=1)
        likeliest = np.argsort(-similarities[np.arange(len(first)), nearest])
        # Each point of the second picture keeps only its best partner.
        likeliest = likeliest[np.sort(np.unique(nearest[likeliest], return_index=True)[1])[:PAIRS]]
        for agreeing in _agreeing(frames.take(likeliest, mirrored), other_frames.take(nearest[likeliest])):
            guesses.append((likeliest[agreeing], nearest[likeliest[agreeing]], similarities))
    guesses.sort(key=lambda guess: -len(guess[0]))
    for rank, (own, others, similarities) in enumerate(guesses[:GUESSES]):
        if len(own) >= FEWEST_AGREEING + 2 * rank and (
            placement := _grow(frames, other_frames, own, others, similarities)
        ):
            yield placement


def project(matrix: Array, places: Array) -> Array:
    """Return where a homography takes (n, 2) places."""
    moved = places @ matrix[:, :2].T + matrix[:, 2]
    projected: Array = moved[:, :2] / np.maximum(moved[:, 2:], 1e-6)  # what is beyond the horizon goes far away
    return projected


def corners(size: tuple[float, float]) -> Array:
    """Return the corners of a picture, clockwise from the top left."""
    width, height = size
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], float)


def _agreeing(first: _Frames, second: _Frames) -> Iterator[Array]:
    """Yield the largest sets of pairs that agree. One pair alone implies a shift, a turn and a zoom."""
    zooms = second.arrows / first.arrows
    expected = (first.places - first.places[:, None]) * zooms[:, None]
    errors = np.abs(second.places - second.places[:, None] - expected)
    agree = (errors < 0.3 * np.abs(expected) + 1) & (np.abs(zooms - zooms[:, None]) < 0.4 * np.abs(zooms)[:, None])
    for _ in range(GUESSES):
        chosen = np.flatnonzero(agree[agree.sum(axis=1).argmax()])
        if len(chosen) < FEWEST_AGREEING:
            return
        yield chosen
        agree[chosen] = agree[:, chosen] = False


def _grow(first: _Frames, second: _Frames, own: Array, others: Array, similarities: Array) -> Placement | None:
    """Fit the pairs, gather all that lie near the fit, and fit again."""
    zoom = float(np.median(np.abs(second.arrows[others] / first.arrows[own])))
    tolerance = 2 * max(zoom, 1) ** 0.5 * min(zoom, 1) ** 0.25
    placement = _fit(first, second, own, others, 1.5 * tolerance)
    if placement is None:
        return None
    own, others = np.divmod(np.flatnonzero(similarities > LEAST_SIMILARITY), similarities.shape[1])
    in_scale = np.abs(np.log2(np.abs(second.arrows[others] / first.arrows[own]) / zoom)) < 0.6
    own, others = own[in_scale], others[in_scale]
    for _ in range(3):
        earlier = len(placement.first)
        expected = _complex(project(placement.matrix, _real(first.places)))
        near = np.abs(expected[own] - second.places[others]) < 4 * tolerance
        placement = _fit(first, second, own[near], others[near], tolerance)
        if placement is None or len(placement.first) < 1.25 * earlier or len(placement.first) > PLENTY:
            break
    return placement


def _fit(first: _Frames, second: _Frames, own: Array, others: Array, tolerance: float) -> Placement | None:
    """Fit an affine map by RANSAC, or a homography where that explains clearly more pairs."""
    if len(own) < FEWEST_AGREEING:
        return None
    places, other_places = _real(first.places[own]), _real(second.places[others])
    affine, inliers = cv2.estimateAffine2D(places, other_places, ransacReprojThreshold=tolerance, maxIters=60)
    if affine is None or not np.isfinite(affine).all():
        return None
    matrix = np.vstack([affine, [0, 0, 1]])
    if len(own) >= FEWEST_FOR_PERSPECTIVE and inliers.mean() < 0.75:
        homography, more = cv2.findHomography(places, other_places, cv2.RANSAC, tolerance, maxIters=30)
        if homography is not None and more.sum() > 1.1 * inliers.sum() + 2:
            matrix, inliers = homography, more
    kept = inliers.ravel() > 0
    return Placement(matrix, own[kept], others[kept]) if kept.sum() >= FEWEST_AGREEING else None


def _complex(places: Array) -> Array:
    return places.astype(np.float32, order="C").view(np.complex64)[:, 0]


def _real(places: Array) -> Array:
    return places.view(np.float32).reshape(-1, 2)
