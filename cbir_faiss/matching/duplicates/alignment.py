"""Laying one picture over another by the steps that make a copy: quarter turns, mirroring, scaling and cropping."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir_faiss.descriptors.keypoints import orientations
from cbir_faiss.matching.duplicates.sketch import THUMBNAIL, Sketch
from cbir_faiss.matching.geometry import Array, corners, placements, project

WHOLE = np.array([0.0, 0, 1, 1])
LEAST_CORRELATION = 0.93  # of two thumbnails, for the files to be worth decoding
MOST_STRETCH = 0.08  # in a guess. A refined alignment is held to less.
REFINING_SIDES = (48, 192, 768)


class Alignment(NamedTuple):
    """Where a second picture lies over a first one."""

    orientation: int
    """How the second is turned and mirrored beforehand: a position among `orientations`."""
    box: Array
    """Its left, top, right and bottom, as shares of the first. They may lie outside 0 to 1."""

    def overlap(self) -> tuple[Array, Array]:
        """Return what both pictures show, as a box within the first and a box within the oriented second."""
        shared = self.box.clip(0, 1)
        return shared, relative(shared, self.box).clip(0, 1)


def extent(box: Array) -> Array:
    """Return a box's width and height."""
    sides: Array = box[2:] - box[:2]
    return sides


def relative(box: Array, frame: Array) -> Array:
    """Return a box as shares of `frame`."""
    shares: Array = ((box.reshape(2, 2) - frame[:2]) / extent(frame)).ravel()
    return shares


def absolute(shares: Array, frame: Array) -> Array:
    """Undo `relative`."""
    box: Array = (shares.reshape(2, 2) * extent(frame) + frame[:2]).ravel()
    return box


def oriented(image: Image.Image, orientation: int) -> Image.Image:
    """Turn and mirror a picture as `orientations` does an array."""
    steps = {4: Image.Transpose.FLIP_TOP_BOTTOM, 2: Image.Transpose.FLIP_LEFT_RIGHT, 1: Image.Transpose.TRANSPOSE}
    for bit, step in steps.items():
        if orientation & bit:
            image = image.transpose(step)
    return image


def oriented_box(box: Array, orientation: int) -> Array:
    """Return where a box, in shares of a picture, is once the picture is `oriented`."""
    left, top, right, bottom = box
    if orientation & 4:
        top, bottom = 1 - bottom, 1 - top
    if orientation & 2:
        left, right = 1 - right, 1 - left
    return np.array([top, left, bottom, right] if orientation & 1 else [left, top, right, bottom])


def oriented_size(size: tuple[int, int], orientation: int) -> Array:
    return np.array(size[::-1] if orientation & 1 else size)


def resampled(image: Image.Image, box: Array, size: Array) -> Image.Image:
    """Return the part of a picture within `box`, which is in shares of it, at `size`."""
    in_pixels = (box.clip(0, 1) * (image.size * 2)).round(2)  # so that a box of whole pixels is only cut out
    return image.resize(tuple(size.tolist()), Image.Resampling.BICUBIC, tuple(in_pixels.tolist()))


def rough_alignment(first: Sketch, second: Sketch) -> Alignment | None:
    """Return the alignment under which two sketches look alike, if there is one."""
    if first.is_symbol or second.is_symbol:
        return _best(first, second, [Alignment(0, WHOLE)])
    turns = _likeliest_orientations(first, second)
    wholes = [Alignment(turn, WHOLE) for turn in turns]
    contents = [
        Alignment(turn, absolute(relative(WHOLE, oriented_box(second.content, turn)), first.content)) for turn in turns
    ]
    if (first.content == WHOLE).all() and (second.content == WHOLE).all():
        contents = []
    return _best(first, second, wholes + contents) or _best(first, second, list(_by_keypoints(first, second)))


def refined(first: Image.Image, second: Image.Image, alignment: Alignment) -> Alignment | None:
    """Return the alignment to a small fraction of a pixel, or None if it drifts away. `second` is already oriented."""
    greys = first.convert("L"), second.convert("L")
    is_close = first.size == second.size and (alignment.box == WHOLE).all()
    for side in REFINING_SIDES[int(is_close) :]:
        boxes = alignment.overlap()
        shape = min((extent(box) * grey.size for box, grey in zip(boxes, greys, strict=True)), key=np.prod)
        size = (shape * min(side / shape.max(), 1)).astype(int)
        if size.min() >= 12 and (side < 2 * shape.max() or side < max(REFINING_SIDES)):
            moved = _register(*(np.asarray(resampled(*each, size)) for each in zip(greys, boxes, strict=True)))
            if np.abs(moved - WHOLE).max() > 0.15:
                return None
            box = absolute(relative(WHOLE, boxes[1]), absolute(moved, boxes[0]))
            alignment = Alignment(alignment.orientation, box)
    return alignment


def _register(first: Array, second: Array) -> Array:
    """Return the box of `first` that `second` shows, by Gauss-Newton steps that allow for a change of brightness."""
    height, width = second.shape
    source, target = (cv2.GaussianBlur(each.astype(np.float32), (5, 5), 1) for each in (first, second))
    stride = 1 + min(height, width) // 64
    samples = np.s_[3:-3:stride, 3:-3:stride]
    y, x = (each[samples] for each in np.indices(target.shape, np.float32) + np.float32(0.5))
    across, down = x.ravel() / width, y.ravel() / height
    dx, dy = (cv2.Sobel(target, -1, *order, ksize=1, scale=0.5)[samples].ravel() for order in ((1, 0), (0, 1)))
    # How the picture changes when its left, top, right or bottom edge moves by a pixel, or its brightness does.
    effects = np.array(
        [dx * (1 - across), dy * (1 - down), dx * across, dy * down, target[samples].ravel(), 0 * dx + 1]
    )
    normal = effects.astype(float) @ effects.T
    solver = np.linalg.solve(normal + np.diag([0.01] * 4 + [1e-6] * 2) * len(dx), effects)  # blank pictures stay put
    box = np.array([0.0, 0, width, height])
    for _ in range(6):
        left, top, right, bottom = box.tolist()
        places = left - 0.5 + x * ((right - left) / width), top - 0.5 + y * ((bottom - top) / height)
        warped = cv2.remap(source, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        *shifts, gain, _ = solver @ warped.ravel()
        step = np.array(shifts) / max(gain, 0.3)
        box -= step
        if np.abs(step).max() < 0.02:
            break
    box /= (width, height, width, height)
    return box


def _likeliest_orientations(first: Sketch, second: Sketch) -> list[int]:
    """Return the upright orientation, and those in which the two pictures' contents are about the most alike."""
    own, other = (_part(each.thumbnail, each.content, 16) for each in (first, second))
    likeness = np.array(list(orientations(other))).reshape(8, -1) @ (own - own.mean()).ravel()
    return sorted({0, *np.flatnonzero(likeness > 0.98 * likeness.max()).tolist()})


def _by_keypoints(first: Sketch, second: Sketch) -> Iterator[Alignment]:
    for placement in placements(second.points, first.points):
        (xx, xy), (yx, yy) = placement.matrix[:2, :2]
        swapped = abs(xy) > abs(xx)
        down, across = (xy < 0, yx < 0) if swapped else (yy < 0, xx < 0)
        outline = project(placement.matrix, corners(second.size)) / first.size
        ordered = np.sort(outline, axis=0)
        box = np.concatenate([ordered[:2].mean(axis=0), ordered[2:].mean(axis=0)])
        yield Alignment(int(4 * down + 2 * across + swapped), box)


def _best(first: Sketch, second: Sketch, guesses: list[Alignment]) -> Alignment | None:
    """Return the guess under which the thumbnails are most alike. A later one has to be better to count."""
    best, highest = None, LEAST_CORRELATION
    for guess in guesses:
        zoom = extent(guess.box) * first.size / oriented_size(second.size, guess.orientation)
        own_box, other_box = guess.overlap()
        side = int(THUMBNAIL * min(*extent(own_box), *extent(other_box), 0.5))
        if side < 6 or np.ptp(zoom) > (MOST_STRETCH + 1 / min(second.size)) * zoom.max():
            continue
        own = _part(first.thumbnail, own_box, side)
        other = _part(list(orientations(second.thumbnail))[guess.orientation], other_box, side)
        own, other = (cv2.blur(each, (2, 2))[1:-1, 1:-1].ravel() for each in (own, other))
        own, other = own - own.sum() / len(own), other - other.sum() / len(own)
        noise = 4 * len(own)  # two blank pictures are alike too
        correlation = (own @ other + noise) / np.sqrt((own @ own + noise) * (other @ other + noise))
        if correlation > highest:
            best, highest = guess, correlation + 1e-4
    return best


def _part(thumbnail: Array, box: Array, side: int) -> Array:
    """Return a box of a thumbnail as a square."""
    left, top, right, bottom = (box * THUMBNAIL).tolist()
    across, down = (right - left) / side, (bottom - top) / side
    matrix = np.array([[across, 0, left + across / 2 - 0.5], [0, down, top + down / 2 - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(thumbnail.astype(np.float32, "C"), matrix, (side, side), None, flags, cv2.BORDER_REPLICATE)
