"""Finding a picture's date and camera in its file, without decoding it or reading its pixels."""

import io
import os
import zlib
from typing import BinaryIO

from cbir_faiss.errors import ImageError
from cbir_faiss.images.containers import (
    JPEG_SIGNATURE,
    PNG_SIGNATURE,
    Part,
    boxes,
    jpeg_segments,
    png_chunks,
    riff_chunks,
)
from cbir_faiss.images.exif import EXIF_PREFIX, NO_EXIF, Capture, Directory, Exif
from cbir_faiss.images.sources import FilePath, open_file

FUJI_SIGNATURE = b"FUJIFILMCCD-RAW"
CR3_BRAND = b"ftypcrx "
PNG_EXIF_KEYWORDS = (b"Raw profile type exif\0", b"Raw profile type APP1\0")
MAX_BLOCK = 2**20


def read_capture(source: FilePath | bytes) -> Capture:
    """Return the EXIF date and camera of an image file, reading only the parts of it that hold them.

    Args:
        source: The file's path or its bytes.

    Returns:
        None for whatever is absent or broken. A file that is no image, or can't be read, has neither.
    """
    if not isinstance(source, str | os.PathLike):
        return find_exif(io.BytesIO(source)).capture()
    try:
        with open_file(source) as file:
            return find_exif(file).capture()
    except ImageError:
        return Capture()


def find_exif(file: BinaryIO) -> Exif:
    """Return the EXIF of an open image file, which must stay open while the result is used."""
    head = file.read(16)
    try:
        if head.startswith((b"II", b"MM")):  # TIFF, and most RAW formats
            return Exif(Directory(file))
        if head[4:12] == CR3_BRAND:
            return Exif(*_canon_tables(file))
        return Exif.parse(_exif_block(file, head))
    except (LookupError, OverflowError):  # a box is missing, cut off or of an absurd size
        return NO_EXIF


def png_exif(file: BinaryIO, chunk: Part) -> bytes:
    """Return the EXIF block in a PNG chunk, or b"". Older programs store it as hexadecimal text."""
    if chunk.kind == b"eXIf":
        return chunk.read(file, MAX_BLOCK)
    if chunk.kind not in (b"tEXt", b"zTXt") or not chunk.read(file, 32).startswith(PNG_EXIF_KEYWORDS):
        return b""
    text = chunk.read(file, MAX_BLOCK).partition(b"\0")[2]
    try:
        if chunk.kind == b"zTXt":
            text = zlib.decompressobj().decompress(text[1:], MAX_BLOCK)
        return bytes.fromhex("".join(text.decode().split("\n")[3:]))  # after a blank line, a name and a length
    except (ValueError, zlib.error):
        return b""


def _exif_block(file: BinaryIO, head: bytes) -> bytes:
    if head.startswith(JPEG_SIGNATURE):
        return _jpeg_exif(file, 0)
    if head.startswith(FUJI_SIGNATURE):  # the EXIF is in the preview, whose offset is at byte 84
        return _jpeg_exif(file, int.from_bytes(Part(b"", 84, 4).read(file)))
    if head.startswith(PNG_SIGNATURE):
        return next(filter(None, (png_exif(file, chunk) for chunk in png_chunks(file))), b"")
    if head[8:12] == b"WEBP":
        return next((chunk.read(file, MAX_BLOCK) for chunk in riff_chunks(file) if chunk.kind == b"EXIF"), b"")
    return _heif_exif(file) if head[4:8] == b"ftyp" else b""


def _jpeg_exif(file: BinaryIO, start: int) -> bytes:
    blocks = (segment.read(file) for segment in jpeg_segments(file, start) if segment.kind == b"\xe1")
    return next((block for block in blocks if block.startswith(EXIF_PREFIX)), b"")


def _canon_tables(file: BinaryIO) -> list[Directory]:
    """Return a CR3 file's main and EXIF tables, which Canon keeps in two boxes of its own."""
    canon = _children(file, _children(file)[b"moov"])[b"uuid"]
    found = _children(file, canon, skip=16)
    return [Directory(io.BytesIO(found[kind].read(file, MAX_BLOCK))) for kind in (b"CMT1", b"CMT2")]


def _heif_exif(file: BinaryIO) -> bytes:
    """Return the EXIF item of a HEIC or AVIF file. One box lists the items, and another says where each lies."""
    meta = _children(file, _children(file)[b"meta"], skip=4)
    items = meta[b"iinf"]
    count_size = 2 if items.read(file, 1) == b"\0" else 4
    for item in boxes(file, items.start + 4 + count_size, items.start + items.size):
        entry = item.read(file, 14)
        id_end = 8 if entry[0] == 3 else 6
        if entry[id_end + 2 : id_end + 6] == b"Exif":
            block = _locate(file, meta, int.from_bytes(entry[4:id_end])).read(file, MAX_BLOCK)
            return block[4 + int.from_bytes(block[:4]) :]
    return b""


def _locate(file: BinaryIO, meta: dict[bytes, Part], wanted: int) -> Part:
    """Return the first extent of an item, from the item location box of ISO 14496-12."""
    table = io.BytesIO(meta[b"iloc"].read(file, MAX_BLOCK))

    def take(size: int) -> int:
        return int.from_bytes(table.read(size))

    version, _flags = take(1), take(3)
    (offset_size, length_size), (base_size, index_size) = divmod(take(1), 16), divmod(take(1), 16)
    index_size, id_size = index_size if version else 0, 4 if version == 2 else 2
    for _ in range(min(take(id_size), 2**16)):
        item, method, _reference = take(id_size), take(2 if version else 0), take(2)
        base, extents = take(base_size), take(2)
        if item == wanted:
            take(index_size)
            origin = meta[b"idat"].start if method == 1 else 0
            return Part(b"Exif", origin + base + take(offset_size), take(length_size))
        table.seek(extents * (index_size + offset_size + length_size), io.SEEK_CUR)
    raise LookupError(wanted)


def _children(file: BinaryIO, parent: Part | None = None, skip: int = 0) -> dict[bytes, Part]:
    """Return the first box of each type in `parent`, after `skip` bytes, or at the top of the file."""
    found = boxes(file, parent.start + skip, parent.start + parent.size) if parent else boxes(file)
    return {box.kind: box for box in reversed(list(found))}
