"""The changes that a copy of a photo commonly goes through."""

import io
from collections.abc import Callable

from PIL import Image, ImageEnhance


def quarter_turn(image: Image.Image) -> Image.Image:
    return image.transpose(Image.Transpose.ROTATE_90)


def mirror(image: Image.Image) -> Image.Image:
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


def third_of_the_size(image: Image.Image) -> Image.Image:
    return image.resize((image.width // 3 or 1, image.height // 3 or 1), Image.Resampling.BICUBIC)


def jpeg_quality_30(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=30)
    return Image.open(file).convert("RGB")


def brightness_70(image: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(0.7)


def center_crop_80(image: Image.Image) -> Image.Image:
    """Keep the middle 80% of each side."""
    left, top = round(image.width * 0.1), round(image.height * 0.1)
    return image.crop((left, top, image.width - left, image.height - top))


ALTERATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "quarter turn": quarter_turn,
    "mirror": mirror,
    "a third of the size": third_of_the_size,
    "JPEG quality 30": jpeg_quality_30,
    "70% brightness": brightness_70,
    "center crop to 80%": center_crop_80,
}
