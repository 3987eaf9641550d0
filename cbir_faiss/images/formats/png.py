"""PNG, decoded by Pillow's decoder from just the chunks that make the picture.

Pillow's PngImageFile refuses a picture for the size of its text, and obeys the host program's settings.
"""

import io
import struct
import zlib

from PIL import Image

from cbir_faiss.errors import ImageError
from cbir_faiss.images.capture import png_exif
from cbir_faiss.images.containers import PNG_SIGNATURE, Part, png_chunks
from cbir_faiss.images.exif import Exif
from cbir_faiss.images.formats.base import Loaded, Reader, checked_size

MAX_INFLATED = 2**22  # of a profile or of XMP
XMP_KEYWORD = b"XML:com.adobe.xmp\0"
PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT")
END_CHUNK = b"\0\0\0\0IEND\xaeB`\x82"
# Pillow's mode and raw mode for each color type and bit depth.
MODES = {
    0: {1: ("1", "1"), 2: ("L", "L;2"), 4: ("L", "L;4"), 8: ("L", "L"), 16: ("I;16", "I;16B")},
    2: {8: ("RGB", "RGB"), 16: ("RGB", "RGB;16B")},
    3: {1: ("P", "P;1"), 2: ("P", "P;2"), 4: ("P", "P;4"), 8: ("P", "P")},
    4: {8: ("LA", "LA"), 16: ("RGBA", "LA;16B")},
    6: {8: ("RGBA", "RGBA"), 16: ("RGBA", "RGBA;16B")},
}


class PngReader(Reader):
    """A PNG file. Of an animated one, the first frame."""

    def __init__(self, content: bytes) -> None:
        self._view, self._file = memoryview(content), io.BytesIO(content)
        self._chunks = list(png_chunks(self._file))
        self._first = {chunk.kind: chunk for chunk in reversed(self._chunks)}
        if len(header := self._checked(b"IHDR")) < 13:
            raise ImageError("the PNG's header is cut off or damaged")
        width, height, self._depth, color_type, _, _, self._interlace = struct.unpack_from(">IIBBBBB", header)
        if self._depth not in MODES.get(color_type, ()):
            raise ImageError(f"a PNG can't have color type {color_type} at {self._depth} bits")
        self._mode, self._stored_as = MODES[color_type][self._depth]
        self.size = checked_size(width, height)
        self.exif = Exif.parse(next(filter(None, (png_exif(self._file, chunk) for chunk in self._chunks)), b""))
        self.orientation = self.exif.orientation(self._xmp())
        if b"iCCP" in self._first:
            self.profile = _inflate(self._first[b"iCCP"].read(self._file).partition(b"\0")[2][1:])

    def load(self, reduction: float) -> Loaded:
        data = b"".join(self._view[start : start + size] for kind, start, size in self._chunks if kind == b"IDAT")
        try:
            image = Image.frombytes(self._mode, self.size, data, "zip", self._stored_as, self._interlace)
        except ValueError as error:
            raise ImageError("the PNG is truncated or damaged") from error
        if self._mode == "P":
            image.putpalette(self._checked(b"PLTE")[: 3 * 256])
        if (transparency := self._transparency()) is not None:
            image.info["transparency"] = transparency
        return Loaded(image)

    def count_frames(self) -> int:
        if b"acTL" not in self._first or b"IDAT" not in self._first:
            return 1
        # The still picture is the first frame, whether or not the animation shows it too.
        still = self._first[b"IDAT"]
        return 1 + sum(chunk.kind == b"fcTL" and chunk.start > still.start for chunk in self._chunks)

    def without_metadata(self) -> bytes:
        """Return the file with only the chunks that make its frames."""
        kept = (
            self._view[start - 8 : start + size + 4] for kind, start, size in self._chunks if kind in PICTURE_CHUNKS
        )
        return b"".join((PNG_SIGNATURE, *kept, END_CHUNK))

    def _checked(self, kind: bytes) -> bytes:
        """Return the content of a chunk that the picture depends on, or b"" if there is none."""
        if kind not in self._first:
            return b""
        _, start, size = self._first[kind]
        if zlib.crc32(self._view[start - 4 : start + size]) != int.from_bytes(self._view[start + size :][:4]):
            raise ImageError(f"the PNG's {kind.decode()} chunk is cut off or damaged")
        return bytes(self._view[start : start + size])

    def _transparency(self) -> bytes | int | tuple[int, ...] | None:
        """Return the palette's alphas, or the transparent color at the depth that Pillow gives the pixels."""
        chunk = self._checked(b"tRNS")
        if self._mode == "P":
            return chunk[:256] or None
        if self._mode == "RGB" and len(chunk) >= 6:
            return tuple(level >> (self._depth - 8) for level in struct.unpack_from(">3H", chunk))
        if self._mode in ("1", "L", "I;16") and len(chunk) >= 2:
            level, top = int.from_bytes(chunk[:2]), (1 << self._depth) - 1
            return level if self._depth >= 8 else min(level, top) * 255 // top
        return None

    def _xmp(self) -> bytes:
        chunk = next(filter(self._is_xmp, self._chunks), None)
        if chunk is None:
            return b""
        text = chunk.read(self._file, MAX_INFLATED).removeprefix(XMP_KEYWORD)
        # A flag for compression, its method, a language and a translated keyword come before international text.
        return _inflate(text[2:].split(b"\0", 2)[-1]) if chunk.kind == b"iTXt" and text[:1] == b"\1" else text

    def _is_xmp(self, chunk: Part) -> bool:
        return chunk.kind in (b"iTXt", b"tEXt") and chunk.read(self._file, len(XMP_KEYWORD)) == XMP_KEYWORD


def _inflate(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, MAX_INFLATED)
    except zlib.error:
        return b""
