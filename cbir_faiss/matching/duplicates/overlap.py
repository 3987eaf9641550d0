"""What two aligned pictures both show, and what each has beyond it."""

from functools import cached_property

import numpy as np
from PIL import Image

from cbir_faiss.matching.duplicates import quality
from cbir_faiss.matching.duplicates.alignment import (
    WHOLE,
    Alignment,
    extent,
    oriented,
    oriented_box,
    oriented_size,
    refined,
)
from cbir_faiss.matching.duplicates.picture import Picture
from cbir_faiss.matching.duplicates.pixels import is_plain_border
from cbir_faiss.matching.duplicates.sketch import flattened
from cbir_faiss.matching.geometry import Array


class View:
    """One picture of an aligned pair. `image` is oriented and flattened, and `box` is the overlap within it."""

    def __init__(self, picture: Picture, orientation: int, image: Image.Image, box: Array) -> None:
        self.picture, self.orientation, self.image, self.box = picture, orientation, image, box
        self.pixels = extent(box) * oriented_size(picture.size, orientation)
        """The width and height of the overlap in the original."""
        self.slack = 0.0
        """How many pixels of `image` may lie beyond the overlap without counting."""
        self.is_whole = bool((box == WHOLE).all())

    def has_scale_of(self, other: "View") -> bool:
        return bool(np.abs(self.pixels - other.pixels).max() < 0.01)

    def frame(self, number: int, background: tuple[int, ...]) -> Image.Image:
        """Return another frame, or the first on another background, prepared as `image` is."""
        return flattened(oriented(self.picture.frame(number), self.orientation), background)

    @property
    def has_margins(self) -> bool:
        return bool(self._margins)

    @cached_property
    def shows_more(self) -> bool:
        """Whether there is anything but plain borders beyond the overlap. In later frames, there may be."""
        return self.has_margins and (self.picture.header.frames > 1 or not all(map(is_plain_border, self._margins)))

    def is_framed(self) -> bool:
        """Whether the overlap is set in a plain surround, as a photo is in a screenshot or above a caption."""
        left, top, right, bottom = self._bounds()
        inner = np.median(np.asarray(self.image)[top:bottom:4, left:right:4], axis=(0, 1))
        rims = [margin[2:5].reshape(-1, 3) for margin in self._margins if len(margin) >= 5]
        colors = [np.median(rim, axis=0) for rim in rims]
        return bool(rims) and all(
            np.mean(np.abs(rim - color) <= 6) > 0.9 and np.abs(inner - color).max() > 24
            for rim, color in zip(rims, colors, strict=True)
        )

    def middle(self) -> quality.Window:
        """Return the middle of the overlap at full resolution."""
        picture = self.picture
        image = oriented(picture.at_full_size(), self.orientation) if picture.is_reduced else self.image
        size = np.minimum(self.pixels.round(), quality.WINDOW)
        corner = (self.box[:2] * image.size).round() + (self.pixels.round() - size) // 2
        grey = image.crop(tuple(np.concatenate([corner, corner + size]).astype(int).tolist())).convert("L")
        origin = oriented_box(np.zeros(4), self.orientation)[:2] * image.size
        grid = ((origin - corner) % quality.BLOCK).astype(int)
        return quality.Window(np.asarray(grey), grid, picture.header.quantization, picture.is_lossy)

    def _bounds(self) -> Array:
        bounds: Array = (self.box * (self.image.size * 2)).round().astype(int)
        return bounds

    @cached_property
    def _margins(self) -> list[Array]:
        """The strips around the overlap, each with its rows running away from it."""
        if self.is_whole:
            return []
        left, top, right, bottom = self._bounds()
        pixels = np.asarray(self.image)
        columns = pixels[top:bottom].swapaxes(0, 1)
        strips = pixels[:top][::-1], pixels[bottom:], columns[:left][::-1], columns[right:]
        return [strip for strip in strips if len(strip) > self.slack]


def overlaid(
    first: Picture, second: Picture, guess: Alignment, background: tuple[int, ...]
) -> tuple[View, View] | None:
    """Align two pictures exactly, from a `guess` of where `second` lies over `first`. Return None if that fails."""
    images = flattened(first.image, background), flattened(oriented(second.image, guess.orientation), background)
    alignment = guess if first.sketch.is_symbol or second.sketch.is_symbol else refined(*images, guess)
    if alignment is None or (alignment := _snapped(first, second, alignment)) is None:
        return None
    boxes = alignment.overlap()
    one, other = View(first, 0, images[0], boxes[0]), View(second, guess.orientation, images[1], boxes[1])
    if not one.has_scale_of(other):  # resizing may round an edge by a pixel of the smaller picture
        ratio = (extent(one.box) * one.image.size).max() / (extent(other.box) * other.image.size).max()
        one.slack, other.slack = max(ratio, 1), max(1 / ratio, 1)
    return one, other


def _snapped(first: Picture, second: Picture, alignment: Alignment) -> Alignment | None:
    """Put an unscaled copy on whole pixels, and frames that nearly meet together. Refuse a stretched copy."""
    size, other_size = np.array(first.size), oriented_size(second.size, alignment.orientation)
    box = alignment.box * np.tile(size, 2)
    zoom = extent(box) / other_size
    # The unit of error: how many of the first original's pixels a pixel of the coarser decoded image spans.
    unit = max(zoom.max() * max(second.size) / max(second.image.size), max(first.size) / max(first.image.size))
    if np.ptp(zoom) * other_size.min() > 0.01 * extent(box).min() + 1.5 * unit:
        return None
    if np.abs(extent(box) - other_size).max() < (1.5 if (size == other_size).all() else 0.4) * unit:
        corner = ((box[:2] + box[2:] - other_size) / 2).round()
        return alignment._replace(box=np.concatenate([corner, corner + other_size]) / np.tile(size, 2))
    return alignment._replace(box=WHOLE) if np.abs(alignment.box - WHOLE).max() * size.max() < 0.2 * unit else alignment
