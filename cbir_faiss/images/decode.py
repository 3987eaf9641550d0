"""Read an image, in any form that callers have it, as the picture that a viewer shows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from PIL import Image

from cbir_faiss.errors import CbirError, ImageError, ImageTooLargeError, InputError, MissingExtraError
from cbir_faiss.images.color import background_for, flatten, to_eight_bits, to_srgb
from cbir_faiss.images.exif import Capture
from cbir_faiss.images.formats.base import MAX_PIXELS, Loaded, Reader, shrink_factor
from cbir_faiss.images.formats.detect import open_reader
from cbir_faiss.images.isolation import with_default_settings
from cbir_faiss.images.memory import reserve
from cbir_faiss.images.sources import ImageSource, Pixels, borrow, naming, undecodable

Box: TypeAlias = tuple[int, int, int, int]
Result = TypeVar("Result")

# What undoes each EXIF orientation. From 5 on, width and height change places.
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
    """An upright sRGB picture at a working size, with its original's upright size, date and camera."""

    image: Image.Image
    width: int
    height: int
    capture: Capture

    @property
    def pixels(self) -> Pixels:
        """The (height, width, channels) array."""
        return np.asarray(self.image)


class Header(NamedTuple):
    """What a file says of itself before any pixel is decoded."""

    frames: int
    """The number of frames or pages."""
    moment: str | None
    """The EXIF date as ISO text, with its fraction of a second if the camera gives one."""
    quantization: tuple[int, ...] | None
    """A JPEG's 64 luminance steps, row by row. Smaller steps mean higher quality."""


def decode(source: ImageSource, side: int, box: Box | None = None, frame: int = 0) -> Decoded:
    """Decode an image to RGB, with a plain background behind any transparency.

    Args:
        source: The image.
        side: The long side of the result. A smaller image is enlarged.
        box: The x, y, width and height of the part to take, in the original's upright pixels.
        frame: Which frame or page of a file to take, from 0.

    Raises:
        ImageError: The image can't be read. ImageTooLargeError if it is past a limit.
        InputError: The image has no such box or frame.
    """
    return _read(source, partial(_decode, side=side, box=box, frame=frame))


def decode_frame(source: ImageSource, side: int, frame: int = 0) -> Decoded:
    """Decode an image for comparing pixels: as `decode` does, but never enlarged, and RGBA if any part is transparent.

    An image that fits within `side` is not resampled at all.
    """
    return _read(source, partial(_decode_frame, side=side, frame=frame))


def read_header(source: ImageSource) -> Header:
    """Return an image's header. A PIL image or an array counts as one frame.

    Raises:
        ImageError: The header can't be read.
    """
    return _read(source, _header)


def count_frames(source: ImageSource) -> int:
    """Return how many frames or pages an image has, as `read_header` does."""
    return read_header(source).frames


def _read(source: ImageSource, job: Callable[[bytes | Image.Image], Result]) -> Result:
    """Run `job` on the content of `source`, and turn whatever a decoder raises into an ImageError."""
    with naming(source):
        content = borrow(source)
        try:
            return with_default_settings(partial(job, content))
        except MissingExtraError as error:  # so that a build skips this file and goes on
            raise ImageError(str(error)) from error
        except CbirError:
            raise
        except Image.DecompressionBombError as error:
            raise ImageTooLargeError(f"more pixels than the limit of {MAX_PIXELS:,}") from error
        except Exception as error:  # decoders raise nearly any type on damaged data
            raise undecodable(error) from error


def _header(content: bytes | Image.Image) -> Header:
    reader = open_reader(content)
    return Header(reader.count_frames(), reader.exif.moment(), reader.quantization())


def _decode(content: bytes | Image.Image, side: int, box: Box | None, frame: int) -> Decoded:
    reader = open_reader(content, frame)
    reduction = max(box[2:] if box else reader.size) / side
    with reserve(reader.memory(reduction)):
        loaded = _load(reader, reduction)
        background = background_for(loaded.image)
        image, (width, height) = _upright(_shrink(loaded, reduction).image, reader), _upright_size(reader)
        if box:
            image = _crop(image, box, width, height)
        if (size := _fit(box[2:] if box else (width, height), side)) != image.size or image is content:
            image = image.resize(size, Image.Resampling.HAMMING, reducing_gap=2)  # or a copy of the caller's own
        image = flatten(to_srgb(image, reader.profile), background)
        capture = reader.exif.capture()
        del reader, loaded  # the full-size pixels must go before the next job is let in
    return Decoded(image, width, height, capture)


def _decode_frame(content: bytes | Image.Image, side: int, frame: int) -> Decoded:
    reader = open_reader(content, frame)
    reduction = max(reader.size) / side
    with reserve(reader.memory(reduction)):
        image, scale = _shrink(_load(reader, reduction), reduction)
        # Shrinking rounds the size up, so the last row and column may lie partly outside the picture.
        extent = (min(reader.size[0] / scale, image.width), min(reader.size[1] / scale, image.height))
        size = _fit(reader.size, min(side, max(image.size)))
        image = image.resize(size, Image.Resampling.HAMMING, box=(0, 0, *extent), reducing_gap=2)
        image, (width, height) = to_srgb(_upright(image, reader), reader.profile), _upright_size(reader)
        if image.mode == "RGBA" and image.getchannel("A").getextrema()[0] == 255:
            image = image.convert("RGB")
        capture = reader.exif.capture()
        del reader  # as in `_decode`
    return Decoded(image, width, height, capture)


def _load(reader: Reader, reduction: float) -> Loaded:
    image, scale = reader.load(reduction)
    return Loaded(to_eight_bits(image), scale)


def _shrink(loaded: Loaded, reduction: float) -> Loaded:
    """Shrink by as much as JPEG's decoder would, so that a picture gives nearly the same pixels in any format."""
    factor = int(shrink_factor(reduction) / loaded.scale)
    return Loaded(loaded.image.reduce(factor), loaded.scale * factor) if factor > 1 else loaded


def _upright(image: Image.Image, reader: Reader) -> Image.Image:
    return image.transpose(UPRIGHT[reader.orientation]) if reader.orientation in UPRIGHT else image


def _upright_size(reader: Reader) -> tuple[int, int]:
    width, height = reader.size
    return (height, width) if reader.orientation in (5, 6, 7, 8) else (width, height)


def _fit(shape: tuple[int, int], side: int) -> tuple[int, int]:
    """Return the size that has the proportions of `shape` and a long side of `side`."""
    longest = max(shape)
    return round(shape[0] * side / longest) or 1, round(shape[1] * side / longest) or 1


def _crop(image: Image.Image, box: Box, width: int, height: int) -> Image.Image:
    """Cut `box`, which is in the pixels of the `width` × `height` original, out of a smaller copy."""
    x, y, box_width, box_height = box
    if not (0 <= x < x + box_width <= width and 0 <= y < y + box_height <= height):
        raise InputError(f"the box {x},{y},{box_width},{box_height} doesn't fit the {width} × {height} image.")
    scale = max(image.size) / max(width, height)
    left, top = min(int(x * scale), image.width - 1), min(int(y * scale), image.height - 1)
    right = min(left + max(round(box_width * scale), 1), image.width)
    bottom = min(top + max(round(box_height * scale), 1), image.height)
    # Image.crop would apply the host program's pixel limit.
    return image.transform((right - left, bottom - top), Image.Transform.EXTENT, (left, top, right, bottom))
