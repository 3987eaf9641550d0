"""Deciding whether one file can stand for another, so that deleting the other loses no picture."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir_faiss.images.decode import decode_frame, read_header
from cbir_faiss.matching import quality
from cbir_faiss.matching.alignment import (
    WHOLE,
    Alignment,
    absolute,
    extent,
    oriented,
    oriented_box,
    oriented_size,
    refined,
    relative,
    resampled,
)
from cbir_faiss.matching.files import File
from cbir_faiss.matching.geometry import Array
from cbir_faiss.matching.pixels import Allowance, Tone, is_plain, same_pixels
from cbir_faiss.matching.sketch import Sketch, flattened

PHOTO_SIDE, DRAWING_SIDE = 1000, 2000  # the most pixels compared along a side. Small print needs more than a photo.
PLAIN_PHOTO = 0.5  # a picture with more plain background than this counts as a drawing
SEAM = 8  # pixels beside a border, into which JPEG's blocks smear the picture
PALETTE_ROUGHNESS, UNKNOWN_ROUGHNESS = 50, 14
BLOCKY = 1.25
SAME_SCALE = 1.02
LARGEST_EXAMINED = 9000  # pixels along a side, for the traces of compression
SHARPEST_CROP = 1.25  # a crop with more pixels to the inch than this, against the whole, shows something of its own


class Picture:
    """A file, decoded for comparing. Raises ImageError if it can't be read."""

    def __init__(self, file: File, sketch: Sketch) -> None:
        self.file, self.sketch, self.content = file, sketch, file.read()
        self.header = read_header(self.content)
        self.is_photo = sketch.plain < PLAIN_PHOTO
        self._side = PHOTO_SIDE if self.is_photo else DRAWING_SIDE
        decoded = decode_frame(self.content, self._side)
        self.image, self.size = decoded.image, file.size or (decoded.width, decoded.height)

    @property
    def has_palette(self) -> bool:
        """Whether it is a photo that was reduced to 256 colors, as a GIF or as a PNG of color type 3."""
        head = self.content[:26]
        return self.is_photo and (head.startswith(b"GIF") or (head.startswith(b"\x89PNG") and head.endswith(b"\3")))

    @property
    def is_lossy(self) -> bool:
        """Whether it lost detail by another means than JPEG: to a palette, to AVIF, HEIC or WebP's lossy codec."""
        head = self.content[:16]
        return self.has_palette or head[4:8] == b"ftyp" or (head[8:12] == b"WEBP" and b"VP8L" not in self.content)

    @cached_property
    def roughness(self) -> float:
        """How coarsely it was stored, as a JPEG's mean step for its lowest frequencies."""
        stated = float(np.reshape(self.header.quantization or [0] * 64, (8, 8))[:3, :3].mean())
        # A rough JPEG that was saved again as a fine one, or as a PNG, still shows its blocks.
        was_rough = quality.blockiness(np.asarray(self.image)[::4, :, 1]) > BLOCKY
        return max(stated, PALETTE_ROUGHNESS * self.has_palette, UNKNOWN_ROUGHNESS * (self.is_lossy or was_rough))

    def frame(self, number: int) -> Image.Image:
        return decode_frame(self.content, self._side, number).image if number else self.image


class Verdict(NamedTuple):
    """Of two copies, the one to keep, and the ways in which the spare one differs from it."""

    kept: File
    changes: tuple[str, ...]


def compare(first: Picture, second: Picture, guess: Alignment) -> Verdict | None:
    """Return which picture stands for the other, or None unless one does. `guess` lays `second` over `first`."""
    moments = first.header.moment, second.header.moment
    if first.header.frames != second.header.frames:
        return None
    # Editors drop the fraction of a second, which alone may tell the frames of a burst apart.
    if moments[0] and moments[1] and not max(moments[0], moments[1]).startswith(min(moments[0], moments[1])):
        return None
    backgrounds = _backgrounds(first.image, oriented(second.image, guess.orientation), guess)
    flat = flattened(first.image, backgrounds[0]), flattened(oriented(second.image, guess.orientation), backgrounds[0])
    alignment = guess if first.sketch.is_symbol or second.sketch.is_symbol else refined(*flat, guess)
    if alignment is None or (alignment := _snapped(first, second, alignment)) is None:
        return None
    own_box, other_box = alignment.overlap()
    sides = _Side(first, 0, flat[0], own_box), _Side(second, guess.orientation, flat[1], other_box)
    if np.abs(sides[0].pixels - sides[1].pixels).max() > 0.01:
        for side, other in (sides, sides[::-1]):  # resizing may round an edge by a pixel
            side.slack = max(side.shown.max() / other.shown.max(), 1)
    if sides[0].shows_more and sides[1].shows_more:
        return None
    tone = _same_pixels(sides, *flat)
    for number, color in np.ndindex(first.header.frames, len(backgrounds)):
        if tone is not None and (number or color):
            frames = (oriented(each.picture.frame(number), each.orientation) for each in sides)
            if not _same_pixels(sides, *(flattened(frame, backgrounds[color]) for frame in frames)):
                return None
    return None if tone is None else _verdict(*sides, tone)


class _Side:
    """One picture of an aligned pair. `image` is oriented and flattened, and `box` is the overlap within it."""

    def __init__(self, picture: Picture, orientation: int, image: Image.Image, box: Array) -> None:
        self.picture, self.orientation, self.image, self.box = picture, orientation, image, box
        self.pixels = extent(box) * oriented_size(picture.size, orientation)
        """The width and height of the overlap in the original."""
        self.shown = extent(box) * image.size
        """The same in `image`."""
        self.slack = 0.0
        """How many pixels of `image` may lie beyond the overlap without counting."""
        self.is_transparent = picture.image.mode == "RGBA"
        self.extends = bool((box != WHOLE).any())

    @property
    def is_bordered(self) -> bool:
        return bool(self._strips)

    @cached_property
    def shows_more(self) -> bool:
        """Whether there is anything but plain borders beyond the overlap."""
        if not self._strips:
            return False
        return self.picture.header.frames > 1 or not all(
            is_plain(strip[min(SEAM, len(strip) // 2) :]) for strip in self._strips
        )

    def is_framed(self) -> bool:
        """Whether the overlap is set in a plain surround, as a photo is in a screenshot or above a caption."""
        pixels = np.asarray(self.image)
        inner = np.median(pixels[tuple(slice(*ends) for ends in self._bounds().reshape(2, 2).T[::-1])], axis=(0, 1))
        rims = [strip[2:5].reshape(-1, 3) for strip in self._strips if len(strip) >= 5]
        colors = [np.median(rim, axis=0) for rim in rims]
        return bool(rims) and all(
            np.mean(np.abs(rim - color) <= 6) > 0.9 and np.abs(inner - color).max() > 24
            for rim, color in zip(rims, colors, strict=True)
        )

    def middle(self) -> quality.Window:
        """Return the middle of the overlap at full resolution."""
        picture, image = self.picture, self.image
        if picture.image.size != picture.size:
            image = oriented(decode_frame(picture.content, max(picture.size)).image, self.orientation)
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
    def _strips(self) -> list[Array]:
        """The strips around the overlap, each with its rows running away from it."""
        if not self.extends:
            return []
        left, top, right, bottom = self._bounds()
        pixels = np.asarray(self.image)
        columns = pixels[top:bottom].swapaxes(0, 1)
        strips = pixels[:top][::-1], pixels[bottom:], columns[:left][::-1], columns[right:]
        return [strip for strip in strips if len(strip) > self.slack]


def _backgrounds(first: Image.Image, second: Image.Image, guess: Alignment) -> list[tuple[int, ...]]:
    """Return the colors on which to compare the pictures: for a cut-out and a flat picture, the one behind it there."""
    if first.mode == second.mode:
        return [(0, 0, 0), (255, 255, 255)] if first.mode == "RGBA" else [(0, 0, 0)]
    parts = (resampled(*each, np.array([32, 32])) for each in zip((first, second), guess.overlap(), strict=True))
    flat, cut_out = sorted(map(np.asarray, parts), key=lambda pixels: pixels.shape[2])
    clearest = cut_out[..., 3] == cut_out[..., 3].min()
    return [tuple(np.median(flat[clearest], axis=0).astype(int).tolist())]


def _snapped(first: Picture, second: Picture, alignment: Alignment) -> Alignment | None:
    """Put edges that nearly meet together, and those of unscaled copies on whole pixels. Refuse a stretched copy."""
    size, other_size = np.array(first.size), oriented_size(second.size, alignment.orientation)
    box = alignment.box * np.tile(size, 2)
    zoom = extent(box) / other_size
    # How many of the first picture's pixels the coarsest view of it spans.
    coarsest = max(zoom.max() * max(second.size) / max(second.image.size), max(first.size) / max(first.image.size))
    if np.ptp(zoom) * other_size.min() > 0.01 * extent(box).min() + 1.5 * coarsest:
        return None
    drift = np.abs(alignment.box - WHOLE).max() * size.max()
    if np.abs(extent(box) - other_size).max() < (1.5 if (size == other_size).all() else 0.4) * coarsest:
        corner = ((box[:2] + box[2:] - other_size) / 2).round()
        return Alignment(alignment.orientation, np.concatenate([corner, corner + other_size]) / np.tile(size, 2))
    return Alignment(alignment.orientation, WHOLE) if drift < 0.2 * coarsest else alignment


def _same_pixels(sides: tuple[_Side, _Side], first: Image.Image, second: Image.Image) -> Tone | None:
    """Compare the overlap of two frames at the resolution of the coarser one, whose pixels are taken as they are."""
    views = [(first, sides[0].box), (second, sides[1].box)]
    image, box = min(views, key=lambda view: float(np.prod(extent(view[1]) * view[0].size)))
    in_pixels = (box * (image.size * 2)).round(2)
    # Resampling blends the edge of the overlap with what lies beyond it.
    margin = 2 if sides[0].extends or sides[1].extends else 0
    in_pixels = np.concatenate([np.ceil(in_pixels[:2]) + margin, np.floor(in_pixels[2:]) - margin])
    if extent(in_pixels).min() < 1:
        return None
    part = relative(in_pixels / (image.size * 2), box)
    size = extent(in_pixels).astype(int)
    allowance = Allowance(
        roughness=max(side.picture.roughness for side in sides),
        resampling=not 1 / 1.03 < sides[0].pixels.max() / sides[1].pixels.max() < 1.03
        or (margin > 0 and any(side.picture.image.size != side.picture.size for side in sides)),
        dimming=not any(side.picture.sketch.is_symbol for side in sides),
        gamma=all(side.picture.is_photo for side in sides),
    )
    own, other = (np.asarray(resampled(frame, absolute(part, overlap), size)) for frame, overlap in views)
    tone = same_pixels(own, other, allowance)
    # Some programs reduce a picture without smoothing it. Doing as they do gives the same jagged edges.
    for method in (cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT) if not margin and first.size != second.size else ():
        if tone is None:
            own, other = (cv2.resize(np.asarray(frame), size.tolist(), interpolation=method) for frame, _ in views)
            tone = same_pixels(own, other, allowance)
    return tone


def _verdict(first: _Side, second: _Side, tone: Tone) -> Verdict | None:
    zoom = float(np.sqrt(np.prod(second.pixels / first.pixels)))
    sharper = 0 if 1 / SAME_SCALE < zoom < SAME_SCALE else 1 if zoom < 1 else -1
    large, small = (first, second) if zoom < 1 else (second, first)
    if sharper and small.picture.size == small.picture.image.size:
        sharper *= -1 if quality.is_enlargement(large.image, large.box, small.image, small.box) else 1
    brighter = 0 if 0.97 < tone.gain < 1.03 else 1 if (tone.gain < 1) != tone.clipped else -1
    preference = (
        first.shows_more - second.shows_more
        or first.is_transparent - second.is_transparent
        or sharper
        or brighter
        or _fidelity(first, second)
        or second.is_bordered - first.is_bordered
        or bool(first.picture.header.moment) - bool(second.picture.header.moment)
        or (1 if first.picture.file.seniority < second.picture.file.seniority else -1)
    )
    kept, spare = (first, second) if preference > 0 else (second, first)
    if sharper * preference < 0 and max(zoom, 1 / zoom) > SHARPEST_CROP:
        return None
    if spare.is_transparent > kept.is_transparent or (kept.shows_more and kept.is_framed()):
        return None
    if kept.picture.file.path is None and spare.picture.file.path:  # the index holds only a small copy of it
        return None
    turn = second.orientation
    changes = {
        "crop": kept.shows_more,
        "bordered": spare.is_bordered,
        "flattened": kept.is_transparent > spare.is_transparent,
        "enlarged" if spare is large else "smaller": sharper,
        "mirrored" if turn.bit_count() % 2 else "turned": turn,
        "dimmed" if (tone.gain < 1) == (spare is second) else "brightened": brighter,
    }
    return Verdict(kept.picture.file, tuple(name for name, applies in changes.items() if applies) or ("recompressed",))


def _fidelity(first: _Side, second: _Side) -> int:
    """Compare what two pictures have lost to a palette or to compression, at their full resolution."""
    if np.abs(first.pixels - second.pixels).max() > 0.01 or first.pixels.min() < 2 * quality.BLOCK:
        return 0
    if any(side.picture.file.path is None or max(side.picture.size) > LARGEST_EXAMINED for side in (first, second)):
        return 0
    return quality.fidelity(first.middle(), second.middle())
