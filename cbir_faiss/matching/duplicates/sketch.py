"""The few kilobytes that `duplicates` keeps of each picture, to find and roughly align its possible copies."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir_faiss.descriptors.keypoint_detection import find_points
from cbir_faiss.descriptors.keypoints import Points
from cbir_faiss.images.decode import decode_frame
from cbir_faiss.matching.geometry import Array

SIDE = 160
POINTS = 112
THUMBNAIL = 48
BACKGROUNDS = (255, 192, 128, 64, 0)  # a cut-out is sketched on each, as a copy may be flattened onto any color
FLAT_LINE = 12  # the range of grey levels within which a row or column belongs to a border
FREQUENCIES = 6  # of the signature, along each side

_WEIGHTS = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES), np.float32)) ** 0.75
_UPPER = np.triu(np.ones((FREQUENCIES, FREQUENCIES), bool))


class Sketch(NamedTuple):
    size: tuple[int, int]
    """The width and height at which the points were found."""
    points: Points
    thumbnail: Array
    """A slightly blurred square of grey levels that spans the picture."""
    content: Array
    """The left, top, right and bottom of what is within any plain borders, as shares of the picture."""
    signatures: tuple[Array, Array]
    """Unit vectors of the whole picture and of its content, which turning, mirroring and dimming leave alone."""
    plain: float
    """The share of the picture that has one of a few grey levels: little for a photo, and most for a drawing."""

    @property
    def is_symbol(self) -> bool:
        """Whether it is a simple drawing. Turned, cropped or dimmed, an arrow or a letter is another picture."""
        return self.plain > 0.82 and len(self.points) < 40


def sketches(content: bytes) -> list[Sketch]:
    """Return a sketch of an image file's first frame, or several if it has transparency."""
    image = decode_frame(content, SIDE).image
    if image.mode == "RGBA":
        return [_sketch(flattened(image, (level, level, level))) for level in BACKGROUNDS]
    return [_sketch(image)]


def flattened(image: Image.Image, color: tuple[int, ...]) -> Image.Image:
    """Return the picture in RGB, with `color` behind any transparency."""
    if image.mode != "RGBA":
        return image
    canvas = Image.new("RGB", image.size, color)
    canvas.paste(image, mask=image)
    return canvas


def _sketch(image: Image.Image) -> Sketch:
    rgb = np.asarray(image)
    grey: Array = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    left, top, right, bottom = box = _within_borders(grey)
    counts = np.sort(cv2.calcHist([grey], [0], None, [64], [0, 256]).ravel())
    return Sketch(
        size=image.size,
        points=find_points(grey, POINTS),
        thumbnail=cv2.GaussianBlur(cv2.resize(grey, (THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA), (3, 3), 0.6),
        content=np.divide(box, image.size * 2),
        signatures=(_signature(grey, rgb), _signature(grey[top:bottom, left:right], rgb[top:bottom, left:right])),
        plain=float(counts[-4:].sum()) / grey.size,
    )


def _within_borders(grey: Array) -> tuple[int, int, int, int]:
    left, top, (bottom, right) = 0, 0, grey.shape
    for _ in range(2):  # a picture that has a border may be given another
        rows = np.flatnonzero(np.ptp(grey[top:bottom, left:right], axis=1) > FLAT_LINE)
        if len(rows):
            top, bottom = top + int(rows[0]), top + int(rows[-1]) + 1
        columns = np.flatnonzero(np.ptp(grey[top:bottom, left:right], axis=0) > FLAT_LINE)
        if len(columns):
            left, right = left + int(columns[0]), left + int(columns[-1]) + 1
    return left, top, right, bottom


def _signature(grey: Array, rgb: Array) -> Array:
    """Return the sizes of the lowest cosine frequencies, which mirroring keeps and turning only transposes."""
    square = cv2.resize(grey, (16, 16), interpolation=cv2.INTER_AREA).astype(np.float32)
    sizes = np.abs(cv2.dct(square)[:FREQUENCIES, :FREQUENCIES]) * _WEIGHTS
    sizes = np.where(_UPPER, np.maximum(sizes, sizes.T), np.minimum(sizes, sizes.T))
    # The mean color is too faint to matter, except in a blank picture.
    signature: Array = np.append(sizes, np.array([*cv2.mean(rgb)[:3], 128]) / 8).astype(np.float32)
    signature /= np.linalg.norm(signature)
    return signature
