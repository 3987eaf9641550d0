"""Stepping through the segments, chunks and boxes of image files, without reading what they hold."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

JPEG_SIGNATURE = b"\xff\xd8\xff"
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
START_OF_SCAN = b"\xda"
BARE_MARKERS = bytes([0x00, 0x01, *range(0xD0, 0xDA)])  # JPEG markers that no length follows


class Part(NamedTuple):
    """A segment, chunk or box: its type, and where its content lies."""

    kind: bytes
    start: int
    size: int

    def read(self, file: BinaryIO, limit: int = 2**24) -> bytes:
        """Return the content, or its first `limit` bytes."""
        file.seek(self.start)
        return file.read(min(self.size, limit))


def jpeg_segments(file: BinaryIO, position: int = 0) -> Iterator[Part]:
    """Yield the segments of a JPEG's header, from `position` up to and including the next scan's."""
    while len(head := _read(file, position, 4)) == 4:
        kind = head[1:2]
        if head[0] != 0xFF:  # like libjpeg, step over stray bytes between segments
            position += len(_read(file, position, 4096).partition(b"\xff")[0])
        elif kind == b"\xff":
            position += max(1, len(fill := _read(file, position, 4096)) - len(fill.lstrip(b"\xff")) - 1)
        elif kind in BARE_MARKERS:
            position += 2
        else:
            size = max(int.from_bytes(head[2:]) - 2, 0)
            yield Part(kind, position + 4, size)
            if kind == START_OF_SCAN:
                return
            position += 4 + size


def png_chunks(file: BinaryIO) -> Iterator[Part]:
    """Yield a PNG's chunks, up to its end chunk."""
    position = len(PNG_SIGNATURE)
    while len(head := _read(file, position, 8)) == 8 and head[4:].isalnum() and head[4:] != b"IEND":
        size = int.from_bytes(head[:4])
        yield Part(head[4:], position + 8, size)
        position += 8 + size + 4  # a checksum follows the content


def riff_chunks(file: BinaryIO) -> Iterator[Part]:
    """Yield a WebP file's chunks."""
    position = 12
    while len(head := _read(file, position, 8)) == 8 and head[:3].isalnum():
        size = int.from_bytes(head[4:], "little")
        yield Part(head[:4], position + 8, size)
        position += 8 + size + size % 2


def boxes(file: BinaryIO, position: int = 0, end: int | None = None) -> Iterator[Part]:
    """Yield the boxes of a HEIC, AVIF or CR3 file that lie between `position` and `end`."""
    end = file.seek(0, io.SEEK_END) if end is None else end
    while position + 8 <= end and len(head := _read(file, position, 16)) >= 8:
        size, kind = struct.unpack_from(">I4s", head)
        header = 16 if size == 1 else 8
        size = int.from_bytes(head[8:]) if size == 1 else size or end - position
        if size < header:
            return
        yield Part(kind, position + header, size - header)
        position += size


def _read(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)
