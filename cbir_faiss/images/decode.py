"""Read an image, in any form that callers have it, as the picture that a viewer shows."""

import importlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin

from cbir_faiss.errors import (
    CbirError,
    ImageError,
    ImageTooLargeError,
    InputError,
    MissingExtraError,
    import_extra,
)
from cbir_faiss.images.capture import read_capture
from cbir_faiss.images.color import rescale_transparent_color, to_eight_bits, to_srgb
from cbir_faiss.images.exif import Capture
from cbir_faiss.images.sources import ImageSource as ImageSource
from cbir_faiss.images.sources import Pixels as Pixels
from cbir_faiss.images.sources import borrow, naming
from cbir_faiss.images.sources import read_file as read_file

Box: TypeAlias = tuple[int, int, int, int]

MAX_PIXELS = 80_000_000
MAX_JPEG_PIXELS = 256_000_000  # a JPEG decodes at an eighth of its size

# A closed list: some of Pillow's other readers start outside programs. Each is imported when its turn comes.
PLUGINS = ("Png", "Gif", "Bmp", "WebP", "Tiff", "Avif")
HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Decoded(NamedTuple):
    """An upright sRGB picture at a working size, and the upright size of its original."""

    image: Image.Image
    width: int
    height: int

    @property
    def pixels(self) -> Pixels:
        """The (height, width, 3) array."""
        return np.asarray(self.image)

    @property
    def capture(self) -> Capture:
        """The EXIF date and camera."""
        capture: Capture = self.image.info["capture"]
        return capture


def count_frames(source: ImageSource) -> int:
    """Return how many frames or pages an image file has."""
    with naming(source), _errors():
        content = borrow(source)
        return getattr(_open(content), "n_frames", 1) if isinstance(content, bytes) else 1


def decode(source: ImageSource, side: int, box: Box | None = None, frame: int = 0) -> Decoded:
    """Return `source`, or its (x, y, width, height) `box`, scaled so that its long side is `side`."""
    with naming(source), _errors():
        content = borrow(source)
        decoded = _decode(content, side, box, frame)
        decoded.image.info["capture"] = read_capture(content) if isinstance(content, bytes) else Capture()
        return decoded


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except CbirError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageTooLargeError(f"more pixels than the limit of {MAX_PIXELS:,}") from error
    except Exception as error:  # decoders raise nearly any type on damaged data
        raise ImageError(f"the image doesn't decode: {' '.join(str(error).split())}") from error


def _decode(source: bytes | Image.Image, side: int, box: Box | None, frame: int) -> Decoded:
    image = _open(source)
    if frame:
        image.seek(frame)
    width, height = image.size
    if not width or not height:
        raise ImageError("the image has no pixels")
    # Every format shrinks by the factor that JPEG's decoder can, so that one picture gives
    # nearly the same pixels from a JPEG, a PNG or an array.
    longest = max(box[2:]) if box else max(width, height)
    least = 2 if width * height > MAX_PIXELS else 1  # even for a small box, a huge JPEG isn't held whole
    factor = next((factor for factor in (8, 4, 2) if longest // factor >= side), least)
    done = 1
    if image is not source and (draft := image.draft(None, (width // factor or 1, height // factor or 1))):
        done = round(width / draft[1][2])
    image.load()
    profile = image.info.get("icc_profile")
    turn = _turn(image)
    if done == 1:
        width, height = image.size  # loading a TIFF turns it upright
    image = to_eight_bits(image)
    if factor > done:
        image = image.reduce(factor // done)
    if turn is not None:
        image = image.transpose(turn)
        if turn not in (UPRIGHT[2], UPRIGHT[3], UPRIGHT[4]):
            width, height = height, width
    if box:
        image = _crop(image, box, width, height)
    shape = box[2:] if box else (width, height)
    size = (round(shape[0] * side / longest) or 1, round(shape[1] * side / longest) or 1)
    if size != image.size:
        image = image.resize(size, Image.Resampling.HAMMING, reducing_gap=2)
    return Decoded(to_srgb(image, profile), width, height)


def _open(source: bytes | Image.Image) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if not source:
        raise ImageError("the file is empty")
    # Not through Image.open, whose process-wide pixel limit refuses 200 MP phone photos and warns of others.
    image = _reader(bytes(source[:32]))(io.BytesIO(source), "")
    limit = MAX_JPEG_PIXELS if image.format == "JPEG" else MAX_PIXELS
    if image.width * image.height > limit:
        raise ImageTooLargeError(f"{image.width} × {image.height} pixels is past the limit of {limit:,}")
    rescale_transparent_color(image)
    return image


def _reader(head: bytes) -> Callable[[io.BytesIO, str], ImageFile.ImageFile]:
    """Return Pillow's reader for a file that starts with `head`."""
    if head.startswith(b"\xff\xd8\xff"):
        return JpegImagePlugin.JpegImageFile
    if head[4:8] == b"ftyp" and head[8:12] in HEIF_BRANDS and b"avif" not in head:
        try:
            import_extra("pillow_heif", "heic", "Reading HEIC").register_heif_opener()
        except MissingExtraError as error:
            raise ImageError(str(error)) from error
        return Image.OPEN["HEIF"][0]
    for plugin in PLUGINS:
        importlib.import_module(f"PIL.{plugin}ImagePlugin")
        reader, accepts = Image.OPEN[plugin.upper()]
        if accepts and accepts(head) is True:  # a string says that Pillow was built without the codec
            return reader
    raise ImageError("not a readable JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF or HEIC image")


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture whose EXIF is broken
        return None


def _crop(image: Image.Image, box: Box, width: int, height: int) -> Image.Image:
    x, y, box_width, box_height = box
    if not (0 <= x < x + box_width <= width and 0 <= y < y + box_height <= height):
        raise InputError(f"the box {x},{y},{box_width},{box_height} doesn't fit the {width} × {height} image.")
    scale = max(image.size) / max(width, height)
    left, top = min(int(x * scale), image.width - 1), min(int(y * scale), image.height - 1)
    right = min(left + max(round(box_width * scale), 1), image.width)
    bottom = min(top + max(round(box_height * scale), 1), image.height)
    return image.crop((left, top, right, bottom))
