"""The `keypoints` descriptor: what `match` needs to recognize a picture without its file."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cbir_faiss.descriptors.base import Descriptor, Metric, Vector
from cbir_faiss.descriptors.picture import Picture

DIMENSIONS = 32
LENGTH = 180  # of a patch's vector, which then just fits int8
FREQUENCIES = sorted(np.ndindex(8, 8), key=lambda pair: pair[0] ** 2 + pair[1] ** 2)[1 : DIMENSIONS + 1]
"""For each number of a patch's vector, the half-waves across the point's direction and along it."""
MIRROR = np.array([(-1) ** across for across, _ in FREQUENCIES], np.int8)
"""Multiplying a patch's vector by these signs gives that of its mirror image."""

POINT = np.dtype([("place", "<f2", 2), ("scale", "<f2"), ("angle", "<f2"), ("patch", "i1", DIMENSIONS)])
"""A keypoint. `place` is x and y in pixels from the top left corner, `scale` is in pixels, and `angle` in radians."""
Points: TypeAlias = NDArray[Any]
"""An array of `POINT`."""

LOW_DETAIL = 64  # a picture with fewer points is also matched as a whole
THUMBNAIL, PLAIN, COLORS = 56, 14, 8  # the sides of the squares below
HEAD = np.dtype(
    [
        ("size", "<u2", 2),
        ("count", "<u2"),
        ("thumbnail", "u1", (THUMBNAIL, THUMBNAIL)),
        ("plain", "u1", (PLAIN, PLAIN)),
        ("colors", "u1", (COLORS, COLORS, 3)),
    ]
)


class LocalFeatures(NamedTuple):
    """A picture's keypoints, and three small squares that each span the whole picture."""

    size: tuple[int, int]
    """The width and height at which the points were found."""
    points: Points
    thumbnail: NDArray[np.uint8]
    """Grey levels."""
    plain: NDArray[np.uint8]
    """How much of each place is a plain background such as paper, from 0 to 255."""
    colors: NDArray[np.uint8]

    def worth(self, places: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return how much (n, 2) places count as evidence: 1 within a photo, and little for text on a plain background.

        Otherwise an app's frame, or a caption on a bar, would outweigh the photo beside it.
        """
        x, y = (places / self.size * PLAIN).astype(int).clip(0, PLAIN - 1).T
        return (1 - self.plain[y, x] / np.float32(320)) ** 4

    def to_values(self, size: int) -> NDArray[np.uint16]:
        """Return the `size` values that a row stores: a `HEAD`, the points, and then zeros."""
        head = np.array((self.size, len(self.points), self.thumbnail, self.plain, self.colors), HEAD)
        return np.frombuffer((head.tobytes() + self.points.tobytes()).ljust(2 * size, b"\0"), "<u2")

    @classmethod
    def from_values(cls, values: NDArray[np.uint16]) -> Self:
        """Undo `to_values`. The zeros of an image that lacks the descriptor give no points."""
        content = values.view(np.uint8)
        head = content[: HEAD.itemsize].view(HEAD)[0]
        points = content[HEAD.itemsize :].view(POINT)[: head["count"]]
        return cls(tuple(head["size"].tolist()), points, head["thumbnail"], head["plain"], head["colors"])


def orientations(square: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield the eight ways to turn and mirror a square. Those at odd positions swap its width and height."""
    for down in (1, -1):
        for across in (1, -1):
            yield square[::down, ::across]
            yield square[::down, ::across].swapaxes(0, 1)


class Keypoints(Descriptor):
    """Local features, for `match`. The vector is `LocalFeatures` packed into whole numbers, and has no distance."""

    summary = "Local features, by which match finds a picture however it was edited."

    working_size: int = Field(384, ge=128, le=1024, description="The picture's long side, in pixels.")
    points: int = Field(448, ge=64, le=4096, description="The most keypoints to keep of a picture.")

    @property
    def size(self) -> int:
        return (HEAD.itemsize + self.points * POINT.itemsize) // 2

    @property
    def metric(self) -> Metric:
        return "keypoints"

    def describe(self, picture: Picture) -> Vector:
        from cbir_faiss.descriptors.keypoint_detection import local_features  # it imports OpenCV

        return local_features(picture.rgb, self.points).to_values(self.size).astype(np.float32)
