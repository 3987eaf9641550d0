"""Small pictures, for pages and for images that have no file."""

import io

from PIL import Image

from cbir_faiss.images.decode import decode
from cbir_faiss.images.sources import ImageSource

THUMBNAIL_SIZE = 256


def make_thumbnail(source: ImageSource, size: int = THUMBNAIL_SIZE) -> bytes:
    """Return an upright sRGB JPEG of `source`, with no metadata, whose long side is `size`.

    Raises:
        ImageError: The image can't be read.
    """
    return encode(decode(source, size).image, "JPEG", quality=85)


def encode(image: Image.Image, format: str, **options: int) -> bytes:
    """Encode an RGB image with Pillow's `options`, leaving out its metadata, which may be private."""
    bare, output = Image.frombytes("RGB", image.size, image.tobytes()), io.BytesIO()
    bare.save(output, format, **options)
    return output.getvalue()
