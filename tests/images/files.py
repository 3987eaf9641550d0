"""Image files made by hand, including kinds that Pillow doesn't write."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from cbir_faiss.images.decode import decode

RED, GREEN, BLUE, GREY, WHITE = (220, 30, 30), (30, 200, 30), (30, 30, 220), (128, 128, 128), (255, 255, 255)
# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def quadrants(height=128, width=192):
    return np.array([[RED, GREEN], [BLUE, GREY]], np.uint8).repeat(height // 2, 0).repeat(width // 2, 1)


def noise(height=128, width=192):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def encode(image, kind, **options):
    buffer = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").from_pillow(image).save(buffer, **options)
    else:
        image.save(buffer, kind, **options)
    return buffer.getvalue()


def error(source, expected, side=48, box=None, frame=0):
    """Return the mean difference, in levels, between a decoded picture and the expected one."""
    return np.abs(decode(source, side, box, frame).pixels.astype(int) - expected).mean()


def exif_block(taken="2024:06:01 14:30:05", make="Acme Corp.", model="Acme One", fraction="25"):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: make, ExifTags.Base.Model: model})
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken, ExifTags.Base.SubsecTimeOriginal: fraction}
    return exif.tobytes()


def chunk(kind, content=b""):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png(width, height, depth, color_type, rows=b"", transparent=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    key = chunk(b"tRNS", transparent) if transparent else b""
    return b"\x89PNG\r\n\x1a\n" + header + key + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND")


def segment(marker, content):
    return bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content


def flat_jpeg(width, height, lossless=False):
    """Return a mid-grey JPEG of any size: every code is the one bit 0, which stands for no difference."""
    one_code = b"\1" + bytes(16)
    tables = segment(0xDB, b"\0" + b"\1" * 64) + segment(0xC4, b"\0" + one_code) + segment(0xC4, b"\x10" + one_code)
    frame = segment(0xC3 if lossless else 0xC0, struct.pack(">BHHB", 8, height, width, 1) + b"\1\x11\0")
    scan = segment(0xDA, b"\1\1\0" + (b"\1\0\0" if lossless else b"\0\x3f\0"))
    bits = width * height if lossless else 2 * -(-width // 8) * -(-height // 8)
    return b"\xff\xd8" + tables + frame + scan + bytes(-(-bits // 8)) + b"\xff\xd9"


def dng(preview, orientation=1, sensor=(512, 768), jpeg=False):
    """Return a DNG whose sensor is lit on its left half only, with an RGB `preview` or none."""
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (274, "H", 1, orientation), (271, "s", 0, "Acme"), (272, "s", 0, "R1")]
    tags += [(36867, "s", 0, "2023:02:03 04:05:06")]
    mosaic = np.full(sensor, 100, np.uint16)
    mosaic[:, : sensor[1] // 2] = 40_000
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        if preview is None:
            file.write(mosaic, photometric="cfa", extratags=tags + pattern)
        else:
            strip = iter([encode(preview, "JPEG") if jpeg else preview.tobytes()])
            layout = {"shape": preview.shape, "dtype": "u1", "rowsperstrip": len(preview), "photometric": "rgb"}
            file.write(strip, compression="zlib" if jpeg else None, subfiletype=1, subifds=1, extratags=tags, **layout)
            file.write(mosaic, photometric="cfa", subfiletype=0, extratags=pattern)
    if jpeg:  # tifffile won't name this compression without a codec for it
        buffer.seek(0)
        with tifffile.TiffFile(buffer) as file:
            file.pages[0].tags["Compression"].overwrite(7)
    return buffer.getvalue()
