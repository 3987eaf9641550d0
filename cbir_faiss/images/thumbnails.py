"""Small pictures, for pages and for images that have no file."""

import io
from typing import Any

from PIL import Image

from cbir_faiss.images.decode import ImageSource, decode

THUMBNAIL_SIZE = 256


def make_thumbnail(source: ImageSource) -> bytes:
    """Return a JPEG whose long side is `THUMBNAIL_SIZE`."""
    return encode(decode(source, THUMBNAIL_SIZE).image, "JPEG", quality=85)


def encode(image: Image.Image, format: str, **options: Any) -> bytes:
    """Return the pixels alone: they are already upright and in sRGB, and EXIF may be private."""
    bare, output = Image.frombytes("RGB", image.size, image.tobytes()), io.BytesIO()
    bare.save(output, format, **options)
    return output.getvalue()
