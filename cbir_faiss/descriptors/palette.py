"""Turn named colors and their shares into query vectors."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from cbir_faiss.descriptors.base import Descriptor, Vector
from cbir_faiss.descriptors.kernels import unit_sum
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.errors import InputError, quoted

MAX_COLORS = 32

# A real surface is never one pure color: it lies partly in shade, under haze and in tinted light.
# Each list repeats "unchanged", so that the named color stays the likeliest.
SHADES = (1, 1, 1, 0.9, 0.8, 0.65)
HAZES = (0, 0, 0, 0.1, 0.2, 0.35)
CASTS = np.vstack([np.zeros((4, 3)), *(step * np.eye(3) for step in (-0.25, -0.1, 0.1, 0.25))])


class Swatch(NamedTuple):
    """One color of a palette. The shares of a palette sum to 1."""

    rgb: tuple[int, ...]
    share: float


def parse_palette(text: str) -> list[Swatch]:
    """Read CSS colors with optional shares, such as "#d22:3,navy:1" or "rgb(0,0,128),white"."""
    entries = re.split(r",(?![^()]{0,64}\))", text)  # not at the commas within rgb(...)
    if len(entries) > MAX_COLORS:
        raise InputError(f"a palette has at most {MAX_COLORS} colors, not {len(entries)}.")
    swatches = [_parse_entry(entry) for entry in entries]
    largest = max(share for _, share in swatches)  # divided by first, so that the sum can't overflow
    total = sum(share / largest for _, share in swatches)
    return [Swatch(rgb, share / largest / total) for rgb, share in swatches]


def palette_weights(descriptors: Mapping[str, Descriptor]) -> dict[str, float]:
    """Return the default weights of those of `descriptors` that a palette determines."""
    weights = {name: each.palette_weight for name, each in descriptors.items() if each.palette_weight}
    if not weights:
        raise InputError(
            "a palette needs a descriptor of type kdeh-hsv, kdeh-rg or kdeh-hue. "
            f"The index has: {', '.join(sorted(descriptors))}."
        )
    return weights


def palette_features(text: str, descriptors: Mapping[str, Descriptor]) -> dict[str, Vector]:
    """Return a palette's query vector for each of `descriptors`, which must all have a `palette_weight`."""
    swatches = parse_palette(text)
    pictures = [Picture(_appearances(rgb)) for rgb, _ in swatches]
    shares = np.array([share for _, share in swatches])
    unstrided = {name: each.model_copy(update={"stride": 1}) for name, each in descriptors.items()}
    return {name: unit_sum(shares @ np.array(each.describe_many(pictures))) for name, each in unstrided.items()}


def _parse_entry(entry: str) -> Swatch:
    name, colon, number = (part.strip() for part in entry.partition(":"))
    try:
        rgb: tuple[int, ...] | None = ImageColor.getrgb(name)[:3]
    except ValueError:
        rgb = None
    if rgb is None or not all(0 <= channel <= 255 for channel in rgb):
        raise InputError(f"{quoted(name)} is not a color. Write a palette like '#d22:3,navy:1'.")
    try:
        share = float(number) if colon else 1.0
    except ValueError:
        share = math.nan
    if not 0 < share < math.inf:
        raise InputError(f"the share of {name} must be a number above 0, not {quoted(number)}.")
    return Swatch(rgb, share)


def _appearances(rgb: tuple[int, ...]) -> NDArray[np.uint8]:
    """Return a one-row picture of the ways in which a color shows in photos."""
    color = np.array(rgb, float)
    vividness = np.ptp(color) + 16  # a vivid color is still called by its name when far off; a grey isn't
    hazy = color + np.multiply.outer(HAZES, color.max() - color)
    pixels: NDArray[np.float64] = np.multiply.outer(SHADES, hazy[:, None] + CASTS * vividness)
    return np.rint(pixels).clip(0, 255).astype(np.uint8).reshape(1, -1, 3)
