"""Bit depths, transparency and ICC profiles: what Pillow's convert("RGB") gets wrong or ignores."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

WHITE, DARK_GREY = (255, 255, 255), (48, 48, 48)
WHITE_IS_ZERO = 0  # a value of TIFF's PhotometricInterpretation


def to_eight_bits(image: Image.Image) -> Image.Image:
    """Return the image in a mode that can be resampled: L, LA, RGB, RGBA or CMYK."""
    if is_deep_grey(image):
        return scale_deep_grey(image)
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        mode = "LA" if grey else "RGBA"
    else:
        mode = "L" if grey else "CMYK" if image.mode == "CMYK" else "RGB"
    return image if image.mode == mode else image.convert(mode)


def is_deep_grey(image: Image.Image) -> bool:
    """Tell whether an image is 16-bit, 32-bit or floating-point grey."""
    return image.mode.startswith(("I", "F"))


def scale_deep_grey(image: Image.Image) -> Image.Image:
    """Scale deep grey to eight bits. Pillow's `convert` would clip it, which turns most pictures white."""
    tags = getattr(image, "tag_v2", {})
    levels = np.array(image, np.float32)  # changed in place from here on, as a scan can be huge
    transparent = levels == image.info["transparency"] if "transparency" in image.info else None
    if image.mode.startswith("I;16"):
        white = 2.0 ** tags.get(Base.BitsPerSample, (16,))[0] - 1  # a TIFF may use only 12 of the bits
    else:
        levels[~np.isfinite(levels)] = 0
        white = _white_level(levels, may_overshoot=image.mode == "F")
    levels.clip(0, white, out=levels)
    levels *= np.float32(255 / white)
    levels += np.float32(0.5)
    grey = levels.astype(np.uint8)
    if tags.get(Base.PhotometricInterpretation) == WHITE_IS_ZERO:  # Pillow inverts only up to eight bits
        grey = 255 - grey
    if transparent is not None:
        grey[transparent] = 255
    scaled = Image.fromarray(grey)
    scaled.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return scaled


def _white_level(values: NDArray[np.float32], may_overshoot: bool) -> float:
    """Guess the value of white, which these modes don't state: the smallest usual one that about holds the values."""
    peak = float(values.max())
    for usual in (1.0, 255.0, 65535.0):
        if peak <= usual:
            return usual
        # Sharpening and highlights overshoot. On the next usual scale, such a picture would be black.
        if may_overshoot and peak <= 16 * usual:
            mostly_fits = np.count_nonzero(values > 1.25 * usual) <= 0.05 * values.size
            return usual if mostly_fits else peak
    return peak


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an eight-bit image to sRGB by its ICC `profile`. The result is RGBA if the image has alpha, else RGB."""
    if image.mode in ("LA", "RGBA"):
        colors = to_srgb(image.convert(image.mode[:-1]), profile)
        colors.putalpha(image.getchannel("A"))
        return colors
    if profile and (transform := _transform(bytes(profile), image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def flatten(image: Image.Image, background: tuple[int, int, int]) -> Image.Image:
    """Return an RGB or RGBA image as RGB, with `background` behind whatever is transparent."""
    if image.mode == "RGB":
        return image
    flat = Image.new("RGB", image.size, background)
    flat.paste(image, mask=image)
    return flat


def background_for(image: Image.Image) -> tuple[int, int, int]:
    """Return the color to put behind an eight-bit image: white, unless it is a white shape, which would vanish."""
    if image.mode not in ("LA", "RGBA"):
        return WHITE
    sample = image.resize((64, 64), Image.Resampling.NEAREST).convert("RGBA")
    pixels = np.asarray(sample).reshape(-1, 4)
    visible = pixels[pixels[:, 3] >= 16]
    if not len(visible) or np.count_nonzero(pixels[:, 3] < 128) < 0.05 * len(pixels):
        return WHITE  # nothing shows, or only the corners are cut off
    # The shape must be of one flat color: the shading of a white object in a photo shows well enough on white.
    levels = np.minimum(np.minimum(visible[:, 0], visible[:, 1]), visible[:, 2])
    counts = np.bincount(levels)
    commonest = int(counts.argmax())
    is_flat = counts[max(commonest - 8, 0) : commonest + 9].sum() >= 0.85 * len(levels)
    return DARK_GREY if commonest >= 224 and is_flat else WHITE


@lru_cache(maxsize=32)  # building a transform costs more than decoding a photo
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Without the one-pixel cache, threads can share a transform.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ImageCms.PyCMSError):
        return None  # viewers ignore a profile that is broken or for another color space
