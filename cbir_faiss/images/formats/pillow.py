"""The formats that Pillow's own plugins read, and images that the caller has already opened."""

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, TypeAlias

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from cbir_faiss.errors import ImageError, import_extra
from cbir_faiss.images.exif import Exif
from cbir_faiss.images.formats.base import Loaded, Reader, checked_size, shrink_factor
from cbir_faiss.images.formats.png import PngReader
from cbir_faiss.images.isolation import require_strict_loading, using_pillow
from cbir_faiss.images.memory import reserve

Plugin: TypeAlias = Callable[[BinaryIO], Image.Image]

HUGE_WEBP = 32_000_000  # pixels
ANIMATED = ("PNG", "WEBP", "AVIF", "TIFF", "HEIF")  # PSD's "frames" are its layers
ALWAYS_STRICT = ("WEBP", "AVIF")  # their libraries refuse a damaged file, whatever Pillow's settings


class GivenImage(Reader):
    """A caller's PIL image, at the frame where it stands. It is loaded, and otherwise left as it was."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self.size = checked_size(*image.size, limit=image.width * image.height)
        self.exif = Exif.parse(_as_bytes(image.info.get("exif")))

    def load(self, reduction: float) -> Loaded:
        image = self._image
        image.load()
        self.size, self.profile = image.size, image.info.get("icc_profile")
        with suppress(Exception), using_pillow():  # viewers show a picture whose EXIF is broken
            self.orientation = self.exif.orientation()
            self.orientation = image.getexif().get(Base.Orientation, 1)  # the caller may have set it
        return Loaded(image)


class PillowReader(Reader):
    """A file that a Pillow plugin reads."""

    def __init__(self, content: bytes, frame: int, plugin: Plugin) -> None:
        self._frame = frame
        with using_pillow():
            self._image = self._open(content, plugin)
        self.size = checked_size(*self._image.size)
        self._read_metadata(content)

    def load(self, reduction: float) -> Loaded:
        if self._image.format not in ALWAYS_STRICT:
            require_strict_loading()
        with using_pillow():
            return self._load(reduction)

    def count_frames(self) -> int:
        with using_pillow():
            return getattr(self._image, "n_frames", 1) if self._image.format in ANIMATED else 1

    def _open(self, content: bytes, plugin: Plugin) -> Image.Image:
        return plugin(io.BytesIO(content))

    def _read_metadata(self, content: bytes) -> None:
        info = self._image.info
        self.exif, self.profile = Exif.parse(_as_bytes(info.get("exif"))), info.get("icc_profile")
        self.orientation = self.exif.orientation(_as_bytes(info.get("xmp")))

    def _load(self, reduction: float) -> Loaded:
        if self._frame:
            self._image.seek(self._frame)  # this decodes the frames before it, and a GIF's canvas may grow
            self.size = checked_size(*self._image.size)
        self._image.load()
        return Loaded(self._image)


class ApngReader(PillowReader):
    """A later frame of an animated PNG."""

    def _open(self, content: bytes, plugin: Plugin) -> Image.Image:
        self._still = PngReader(content)
        return super()._open(self._still.without_metadata(), plugin)

    def _read_metadata(self, content: bytes) -> None:
        self.exif, self.profile, self.orientation = self._still.exif, self._still.profile, self._still.orientation


class GifReader(PillowReader):
    """A GIF file. Pillow may fill a whole canvas on opening one, so it is open only while memory is reserved."""

    def __init__(self, content: bytes, frame: int, plugin: Plugin) -> None:
        self._reopen: Callable[[], Image.Image] = lambda: plugin(io.BytesIO(content))
        width, height = struct.unpack_from("<HH", content, 6)
        self._canvas = width * height
        with reserve(self._canvas):
            super().__init__(content, frame, plugin)
            del self._image

    def load(self, reduction: float) -> Loaded:
        with using_pillow():
            self._image = self._reopen()
        return super().load(reduction)

    def count_frames(self) -> int:
        with reserve(self._canvas), using_pillow():
            return getattr(self._reopen(), "n_frames", 1)


class WebpReader(PillowReader):
    """A WebP file. Pillow holds three full copies of a frame, so OpenCV, on the same libwebp, decodes a huge still."""

    def _open(self, content: bytes, plugin: Plugin) -> Image.Image:
        self._content = content
        return super()._open(content, plugin)

    def _load(self, reduction: float) -> Loaded:
        if self.size[0] * self.size[1] <= HUGE_WEBP or self.count_frames() > 1:
            return super()._load(reduction)
        import cv2

        pixels = cv2.imdecode(np.frombuffer(self._content, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ImageError("the WebP is damaged")
        mode, stored_as = ("RGBA", "BGRA") if pixels.shape[2] == 4 else ("RGB", "BGR")
        return Loaded(Image.frombytes(mode, self.size, pixels.data, "raw", stored_as))


class HeifReader(PillowReader):
    """A picture in a HEIC file. Frame 0 is the primary one."""

    def _open(self, content: bytes, plugin: Plugin) -> Image.Image:
        image = super()._open(content, plugin)
        if self._frame:
            self._frame -= self._frame <= image.tell()
            image.seek(self._frame)
        return image

    def _load(self, reduction: float) -> Loaded:
        (width, height), factor = self.size, shrink_factor(reduction)
        # A large enough embedded thumbnail is much quicker to decode.
        is_thumbnail = factor > 1 and self._image.draft(None, (width // factor or 1, height // factor or 1))
        self._image.load()
        if not is_thumbnail:
            self.size = self._image.size  # decoding may correct it
        return Loaded(self._image, self.size[0] / self._image.width)


def open_heif(file: BinaryIO) -> Image.Image:
    """Open a HEIC file, without registering the plugin with the host program's Pillow."""
    image: Image.Image = import_extra("pillow_heif", "heic", "Reading HEIC").HeifImageFile(file)
    return image


def open_icon(file: BinaryIO) -> Image.Image:
    """Open the largest picture of an ICO file, which Pillow's plugin would decode before its size could be checked."""
    from PIL import IcoImagePlugin

    icons = IcoImagePlugin.IcoFile(file)
    if not icons.entry:
        raise ImageError("the icon file has no pictures")
    checked_size(*icons.frame(0).size)
    file.seek(0)
    return IcoImagePlugin.IcoImageFile(file)


def _as_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else b""
