"""Deciding whether one file can stand for another, so that deleting the other loses no picture."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir_faiss.matching.duplicates import quality
from cbir_faiss.matching.duplicates.alignment import Alignment, absolute, extent, oriented, relative, resampled
from cbir_faiss.matching.duplicates.files import File
from cbir_faiss.matching.duplicates.overlap import View, overlaid
from cbir_faiss.matching.duplicates.picture import Picture
from cbir_faiss.matching.duplicates.pixels import Allowance, Tone, same_pixels

BACKGROUNDS = [(90, 140, 110), (255, 255, 255)]  # pictures that are equal on two colors are equally transparent
SAME_SCALE, NEAR_SCALE, SAME_TONE = 1.005, 1.03, 1.03
SHARPEST_CROP = 1.25  # a part with a higher resolution than this, against the whole, shows something of its own
LARGEST_EXAMINED = 9000  # pixels along a side, for the traces of compression


class Verdict(NamedTuple):
    """Of two copies, the one to keep, and the ways in which the spare one differs from it."""

    kept: File
    changes: tuple[str, ...]


def compare(first: Picture, second: Picture, guess: Alignment) -> Verdict | None:
    """Return which picture stands for the other, or None unless one does. `guess` lays `second` over `first`."""
    if first.header.frames != second.header.frames or _other_moments(first.header.moment, second.header.moment):
        return None
    backgrounds = _backgrounds(first, second, guess)
    views = overlaid(first, second, guess, backgrounds[0])
    if views is None or all(view.shows_more for view in views):
        return None
    if first.size == second.size and all(view.has_margins for view in views):  # the camera moved, before a plain wall
        return None
    tone = _same_overlap(*views, views[0].image, views[1].image)
    others = list(np.ndindex(first.header.frames, len(backgrounds)))[1:]
    if tone and all(
        _same_overlap(*views, *(view.frame(number, backgrounds[color]) for view in views)) for number, color in others
    ):
        return _verdict(*views, tone)
    return None


def _other_moments(first: str | None, second: str | None) -> bool:
    """Only its time may tell a burst's next frame apart. Editors drop the fraction of a second."""
    return bool(first and second and not first.startswith(second) and not second.startswith(first))


def _backgrounds(first: Picture, second: Picture, guess: Alignment) -> list[tuple[int, ...]]:
    """Return the colors on which to compare the pictures: for a cut-out and a flat picture, the one behind it there."""
    if first.is_transparent == second.is_transparent:
        return list(BACKGROUNDS[: 1 + first.is_transparent])
    images = first.image, oriented(second.image, guess.orientation)
    parts = (resampled(*each, np.array([32, 32])) for each in zip(images, guess.overlap(), strict=True))
    flat, cut_out = sorted(map(np.asarray, parts), key=lambda pixels: pixels.shape[2])
    clearest = cut_out[..., 3] == cut_out[..., 3].min()
    return [tuple(np.median(flat[clearest], axis=0).astype(int).tolist())]


def _same_overlap(first: View, second: View, *frames: Image.Image) -> Tone | None:
    """Compare the overlap of two frames at the resolution of the coarser one, whose pixels are taken as they are."""
    parts = list(zip(frames, (first.box, second.box), strict=True))
    coarse, box = min(parts, key=lambda part: float(np.prod(extent(part[1]) * part[0].size)))
    are_whole = first.is_whole and second.is_whole
    margin = 0 if are_whole else 2  # resampling blends the edge of the overlap with what lies beyond it
    bounds = (box * (coarse.size * 2)).round(2)
    bounds = np.concatenate([np.ceil(bounds[:2]) + margin, np.floor(bounds[2:]) - margin])
    size, inner = extent(bounds).astype(int), relative(bounds / (coarse.size * 2), box)
    if size.min() < 1:
        return None
    pictures = first.picture, second.picture
    is_scaled = bool(quality.larger(first.pixels.max(), second.pixels.max(), NEAR_SCALE))
    allowance = Allowance(
        roughness=max(each.roughness for each in pictures),
        resampling=is_scaled or (not are_whole and any(each.is_reduced for each in pictures)),
        dimming=not any(each.sketch.is_symbol for each in pictures),
        gamma=all(each.is_photo for each in pictures),
    )
    own, other = (np.asarray(resampled(frame, absolute(inner, overlap), size)) for frame, overlap in parts)
    tone = same_pixels(own, other, allowance)
    # Some programs reduce a picture without smoothing it. Doing as they do gives the same jagged edges.
    for method in (cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT):
        if tone is None and are_whole and is_scaled:
            own, other = (cv2.resize(np.asarray(frame), size.tolist(), interpolation=method) for frame in frames)
            tone = same_pixels(own, other, allowance)
    return tone


def _verdict(first: View, second: View, tone: Tone) -> Verdict | None:
    """Choose between two views of one picture. Each term is 1 where it favors the first, and −1 the second."""
    larger = quality.larger(first.pixels.max(), second.pixels.max(), SAME_SCALE)
    large, small = (first, second)[:: larger or 1]
    enlarged = (
        larger
        and not small.picture.is_reduced
        and quality.is_enlargement(large.image, large.box, small.image, small.box)
    )
    sharper = -larger if enlarged else larger
    brighter = quality.larger(1, tone.gain, SAME_TONE)
    preference = (
        first.shows_more - second.shows_more
        or first.picture.is_transparent - second.picture.is_transparent
        or sharper
        or (-brighter if tone.clipped else brighter)
        or _fidelity(first, second)
        or second.has_margins - first.has_margins
        or bool(first.picture.header.moment) - bool(second.picture.header.moment)
        or (1 if first.picture.file.seniority < second.picture.file.seniority else -1)
    )
    kept, spare = (first, second)[::preference]
    if (
        (sharper == -preference and large.pixels.max() > SHARPEST_CROP * small.pixels.max())
        or spare.picture.is_transparent > kept.picture.is_transparent
        or (kept.shows_more and kept.is_framed())
        or (spare.picture.file.path and not kept.picture.file.path)  # the index holds only a small copy of that one
    ):
        return None
    changes = {
        "crop": kept.shows_more,
        "bordered": spare.has_margins,
        "flattened": kept.picture.is_transparent > spare.picture.is_transparent,
        "enlarged" if spare is large else "smaller": larger,
        "mirrored" if second.orientation.bit_count() % 2 else "turned": second.orientation,
        "dimmed" if brighter == preference else "brightened": brighter,
    }
    return Verdict(kept.picture.file, tuple(name for name, applies in changes.items() if applies) or ("recompressed",))


def _fidelity(first: View, second: View) -> int:
    """Compare what two pictures have lost to compression, where their originals can be laid pixel on pixel."""
    if not first.has_scale_of(second) or first.pixels.min() < 2 * quality.BLOCK:
        return 0
    if any(view.picture.file.path is None or max(view.picture.size) > LARGEST_EXAMINED for view in (first, second)):
        return 0
    return quality.fidelity(first.middle(), second.middle())
