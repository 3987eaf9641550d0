"""JPEG, decoded by Pillow's libjpeg at a half, a quarter or an eighth of its size.

The header is read here and not by Pillow's JpegImageFile, which refuses 200 MP photos and some cameras' EXIF, and obeys
the host program's settings. The arguments of Pillow's decoder are undocumented, so pyproject.toml caps its version.
"""

import io
import re
import struct
import zlib
from collections import defaultdict
from contextlib import suppress

from PIL import Image

from cbir_faiss.errors import ImageError
from cbir_faiss.images.containers import START_OF_SCAN, jpeg_segments
from cbir_faiss.images.exif import EXIF_PREFIX, Exif
from cbir_faiss.images.formats.base import MAX_PIXELS, Loaded, Reader, checked_size, shrink_factor

MAX_JPEG_PIXELS = 256_000_000

# Markers. A frame's marker says how the picture is coded.
FRAMES = b"\xc0\xc1\xc2\xc3\xc5\xc6\xc7\xc9\xca\xcb\xcd\xce\xcf"
PROGRESSIVE, LOSSLESS = b"\xc2\xc6\xca\xce", b"\xc3\xc7\xcb\xcf"
QUANTIZATION, APP1, APP2, END = b"\xdb", b"\xe1", b"\xe2", b"\xff\xd9"
END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
# Arbitrary scan data, with each of the restart markers that a decoder may be waiting for.
FILLER = b"".join(bytes(range(254, 0, -1)) * 16 + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))
XMP_PREFIX, ICC_PREFIX = b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"
MODES = {1: ("L", "L"), 3: ("RGB", "RGB"), 4: ("CMYK", "CMYK;I")}  # Adobe stores CMYK inverted
# The cells of an 8 × 8 block in the order that they are stored: along each diagonal, back and forth.
ZIGZAG = sorted(range(64), key=lambda cell: (diagonal := sum(divmod(cell, 8)), cell if diagonal % 2 else -cell))


class JpegReader(Reader):
    """A JPEG file. Of an MPO file, the first picture."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._segments: defaultdict[bytes, list[bytes]] = defaultdict(list)
        header_end = 0
        for kind, start, size in jpeg_segments(io.BytesIO(content)):
            header_end = start + size
            self._segments[kind].append(content[start:header_end])
        self._has_end_marker = content.rfind(END, header_end) >= 0
        frames = [(kind, frame) for kind, found in self._segments.items() if kind in FRAMES for frame in found]
        if len(frames) != 1 or not any(self._segments[START_OF_SCAN]):
            raise ImageError("the JPEG's header is cut off or damaged")
        [(self._coding, frame)] = frames
        bits, height, width, components = struct.unpack_from(">BHHB", frame)
        if bits != 8 or components not in MODES:
            raise ImageError(f"a JPEG with {components} channels of {bits} bits can't be read")
        self._components: int = components
        self._is_multi_scan = self._coding in PROGRESSIVE or self._segments[START_OF_SCAN][0][0] < components
        self.size = checked_size(width, height, MAX_PIXELS if self._coding in LOSSLESS else MAX_JPEG_PIXELS)
        self.exif = Exif.parse(next(iter(self._payloads(APP1, EXIF_PREFIX)), b""))
        self.orientation = self.exif.orientation(b"".join(self._payloads(APP1, XMP_PREFIX)))
        # Each piece of a profile starts with its number and the count of pieces.
        pieces = sorted(self._payloads(APP2, ICC_PREFIX))
        if pieces and int.from_bytes(pieces[0][1:2]) == len(pieces):
            self.profile = b"".join(piece[2:] for piece in pieces)

    def load(self, reduction: float) -> Loaded:
        scale = self._scale(reduction)
        with suppress(ValueError):
            return Loaded(self._decode(self._padded(), scale), scale)
        content = self._content.removesuffix(b"\xff")
        with suppress(ValueError):
            if not self._has_end_marker and self._is_whole(content):
                return Loaded(self._decode(content + END, scale), scale)
        raise ImageError("the JPEG is truncated or damaged")

    def memory(self, reduction: float) -> int:
        pixels = self.size[0] * self.size[1]
        coefficients = 2 * self._components * pixels if self._is_multi_scan else 0  # kept at full size between scans
        return coefficients + 10 * pixels // self._scale(reduction if self._has_end_marker else 1) ** 2

    def quantization(self) -> tuple[int, ...] | None:
        tables = io.BytesIO(b"".join(self._segments[QUANTIZATION]))
        while head := tables.read(1):
            is_wide, number = divmod(head[0], 16)
            steps = [int.from_bytes(tables.read(2 if is_wide else 1)) for _ in ZIGZAG]
            if number == 0:
                return tuple(step for _, step in sorted(zip(ZIGZAG, steps, strict=True)))
        return None

    def _payloads(self, kind: bytes, prefix: bytes) -> list[bytes]:
        return [segment[len(prefix) :] for segment in self._segments.get(kind, ()) if segment.startswith(prefix)]

    def _scale(self, reduction: float) -> int:
        if self._coding in LOSSLESS:
            return 1  # libjpeg ignores the scale for these, and would write past the end of a smaller image
        is_huge = self.size[0] * self.size[1] > MAX_PIXELS  # never held whole, even for a small box
        return shrink_factor(max(reduction, 2) if is_huge else reduction)

    def _decode(self, data: bytes, scale: int) -> Image.Image:
        mode, stored_as = MODES[self._components]
        size = (-(-self.size[0] // scale), -(-self.size[1] // scale))
        return Image.frombytes(mode, size, data, "jpeg", stored_as, "", scale)

    def _padded(self) -> bytes:
        """Pad a small file after its end: libjpeg-turbo reads the last few kilobytes of its input by a slower path."""
        return self._content + bytes(5120) if self._has_end_marker and len(self._content) < 2**17 else self._content

    def _is_whole(self, content: bytes) -> bool:
        """Tell whether a file with no end marker has all its pixels: if so, data added to it changes none of them.

        Adding the marker unchecked would pass any truncated file, as libjpeg then fills in whatever is missing.
        """
        if self._is_multi_scan and not self._has_every_scan():
            return False
        with_filler, without = (
            zlib.crc32(self._decode(content + ending, self._scale(1)).tobytes()) for ending in (FILLER + END, END)
        )
        return with_filler == without

    def _has_every_scan(self) -> bool:
        """Tell whether the scans that begin in the file bring every coefficient to its last bit."""
        file, position, finished = io.BytesIO(self._content), 0, set[tuple[int, int]]()
        while (segments := list(jpeg_segments(file, position))) and segments[-1].kind == START_OF_SCAN:
            scan = segments[-1]
            *components, first, last, bits = scan.read(file)[1:]
            if bits % 16 == 0:
                finished |= {(component, each) for component in components[::2] for each in range(first, last + 1)}
            marker = END_OF_SCAN.search(self._content, scan.start + scan.size)
            position = marker.start() if marker else len(self._content)
        return len(finished) == 64 * self._components
