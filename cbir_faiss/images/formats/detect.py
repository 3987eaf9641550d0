"""Choosing a reader by a file's first bytes, whatever its name."""

import importlib
import re

from PIL import Image

from cbir_faiss.errors import ImageError, InputError
from cbir_faiss.images.containers import JPEG_SIGNATURE, PNG_SIGNATURE
from cbir_faiss.images.formats.base import Reader
from cbir_faiss.images.formats.jpeg import JpegReader
from cbir_faiss.images.formats.pillow import (
    ApngReader,
    GifReader,
    GivenImage,
    HeifReader,
    PillowReader,
    Plugin,
    WebpReader,
    open_heif,
    open_icon,
)
from cbir_faiss.images.formats.png import PngReader
from cbir_faiss.images.formats.raw import RawReader, is_raw
from cbir_faiss.images.formats.tiff import TiffReader

# A closed list, because some of Pillow's other plugins start outside programs. The first match wins.
SIGNATURES = {
    "Gif": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "Tiff": rb"(II|MM)(\*\0|\0\*|\+\0|\0\+)",
    "Bmp": rb"BM",
    "Avif": rb"....ftyp(avi[fs]|m[is]f1.{0,20}avi[fs])",
    "Heif": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "Psd": rb"8BPS",
    "Jpeg2K": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "Ppm": rb"P[1-6f]\s",
    "Qoi": rb"qoif",
    "Dds": rb"DDS ",
    "Sgi": rb"\x01\xda[\0\x01][\x01\x02]",
    "Ico": rb"\0\0\x01\0[^\0]",
    "Pcx": rb"\x0a[\0\x02\x03\x05]\x01[\x01\x02\x04\x08]",
    # TGA has no signature: these are its valid palette types, picture types and depths.
    "Tga": rb".(\0[\x02\x03\x0a\x0b]|\x01[\x01\x02\x09\x0a]).{13}[\x01\x08\x10\x18\x20]",
}
READERS = {"Gif": GifReader, "Heif": HeifReader, "Tiff": TiffReader, "WebP": WebpReader}
OPENERS = {"Heif": open_heif, "Ico": open_icon}


def open_reader(content: bytes | Image.Image, frame: int = 0) -> Reader:
    """Read the header of an image, for one of its frames.

    Raises:
        ImageError: The content is no readable image, or is past the limit on pixels.
        InputError: There is no such frame.
    """
    first = _open(content, 0)
    if not frame:
        return first
    if not 0 < frame < (frames := first.count_frames()):
        raise InputError(f"there is no frame {frame}: the image has {frames}, numbered from 0.")
    return _open(content, frame)


def _open(content: bytes | Image.Image, frame: int) -> Reader:
    if isinstance(content, Image.Image):
        return GivenImage(content)
    if content.startswith(JPEG_SIGNATURE):
        return JpegReader(content)
    if content.startswith(PNG_SIGNATURE):
        return ApngReader(content, frame, _plugin("Png")) if frame else PngReader(content)
    if is_raw(content):
        return RawReader(content)
    for name, pattern in SIGNATURES.items():
        if re.match(pattern, content, re.DOTALL):
            return READERS.get(name, PillowReader)(content, frame, OPENERS.get(name) or _plugin(name))
    raise ImageError("not an image in a format that can be read" if content else "the file is empty")


def _plugin(name: str) -> Plugin:
    """Import one of Pillow's readers. Its registry is passed by, as the host program may have changed that."""
    module = importlib.import_module(f"PIL.{name}ImagePlugin")
    plugin: Plugin = getattr(module, f"{name}ImageFile")
    return plugin
