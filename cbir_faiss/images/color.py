"""Bit depths, transparency and ICC profiles: what Pillow's convert("RGB") gets wrong or ignores."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageFile

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def rescale_transparent_color(image: ImageFile.ImageFile) -> None:
    """Bring an unloaded PNG's transparent color to eight bits: Pillow converts the pixels, but not it."""
    if image.format != "PNG" or "transparency" not in image.info or not image.tile:
        return
    color, stored_as = image.info["transparency"], image.tile[0].args
    if stored_as == "RGB;16B":
        image.info["transparency"] = tuple(level >> 8 for level in color)
    elif stored_as in ("L;2", "L;4"):
        image.info["transparency"] = color * (85 if stored_as == "L;2" else 17)


def to_eight_bits(image: Image.Image) -> Image.Image:
    """Return the image in a mode that can be resampled: L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        return _deep_grey(image)
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        mode = "LA" if grey else "RGBA"
    else:
        mode = "L" if grey else "CMYK" if image.mode == "CMYK" else "RGB"
    return image if image.mode == mode else image.convert(mode)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return an eight-bit image in sRGB, with white behind whatever is transparent."""
    alpha = None
    if image.mode in ("LA", "RGBA"):
        alpha, image = image.getchannel("A"), image.convert(image.mode[:-1])
    if profile and (transform := _transform(bytes(profile), image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


def _deep_grey(image: Image.Image) -> Image.Image:
    """Scale 16-bit, 32-bit or floating-point grey to eight bits, where convert would clip it to white."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        white = 2.0 ** getattr(image, "tag_v2", {}).get(258, (16,))[0] - 1  # a TIFF may use 12 of the bits
    else:
        # These modes state no range: take the smallest usual one that holds the values.
        values = np.nan_to_num(values, posinf=0)
        white = next((top for top in (1.0, 255.0, 65535.0) if values.max() <= top), float(values.max()))
    levels = values * np.float32(255 / white) + np.float32(0.5)
    if "transparency" in image.info:
        levels[values == image.info["transparency"]] = 255
    return Image.fromarray(levels.clip(0, 255, out=levels).astype(np.uint8))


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
