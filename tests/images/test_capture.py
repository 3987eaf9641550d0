import io
import struct

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from cbir_faiss.images.capture import find_exif, read_capture
from cbir_faiss.images.decode import decode
from tests.images.files import chunk, encode, exif_block, noise, quadrants

pytestmark = pytest.mark.filterwarnings("error")

EXPECTED = ("2024-06-01T14:30:05", "Acme One")
KINDS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"]


def box(kind, content):
    return struct.pack(">I", len(content) + 8) + kind + content


@pytest.mark.parametrize("kind", KINDS)
def test_the_date_and_camera_come_from_a_path_from_bytes_and_from_decoding(kind, tmp_path):
    file = encode(quadrants(), kind, exif=exif_block())
    (tmp_path / "photo").write_bytes(file)
    assert read_capture(tmp_path / "photo") == read_capture(file) == decode(file, 48).capture == EXPECTED
    assert read_capture(encode(quadrants(), kind)) == (None, None)


@pytest.mark.parametrize("kind", KINDS)
def test_the_pixels_are_not_read(kind):
    class Counting(io.BytesIO):
        taken = 0

        def read(self, size=-1):
            content = super().read(size)
            self.taken += len(content)
            return content

    file = Counting(encode(noise(), kind, exif=exif_block(), quality=95))
    assert find_exif(file).capture() == EXPECTED
    assert file.taken < 1000 < len(file.getvalue()) / 10


def test_a_png_may_hold_its_exif_late_or_as_text():
    plain, block, text = encode(quadrants(), "PNG"), exif_block(), PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", f"\nexif\n{len(block)}\n{block.hex()}\n", zip=True)
    assert read_capture(plain[:-12] + chunk(b"eXIf", block[6:]) + plain[-12:]) == EXPECTED
    assert read_capture(encode(quadrants(), "PNG", pnginfo=text)) == EXPECTED


def test_raw_containers_that_are_not_tiff():
    fuji = b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">I", 88) + encode(quadrants(), "JPEG", exif=exif_block())
    main, details = Image.Exif(), Image.Exif()
    main[272], details[36867] = "Acme One", "2024:06:01 14:30:05"
    tables = box(b"CMT1", main.tobytes()[6:]) + box(b"CMT2", details.tobytes()[6:])
    canon = box(b"ftyp", b"crx \0\0\0\1") + box(b"moov", box(b"uuid", bytes(16) + tables))
    assert read_capture(fuji) == read_capture(canon) == EXPECTED


@pytest.mark.parametrize(
    ("written", "taken"),
    [
        ("2024-06-01T14:30:05+02:00", "2024-06-01T14:30:05"),
        ("2024:06:01", "2024-06-01T00:00:00"),
        ("0000:00:00 00:00:00", None),
        ("    :  :     :  :  ", None),
        ("2024:02:30 10:00:00", None),
    ],
)
def test_dates_as_cameras_write_them(written, taken):
    assert read_capture(encode(quadrants(), "JPEG", exif=exif_block(written))).taken == taken


@pytest.mark.parametrize(
    ("make", "model", "camera"),
    [("NIKON CORPORATION", "NIKON D70", "NIKON D70"), ("Apple  ", "iPhone 8\0junk", "Apple iPhone 8"), ("", " ", None)],
)
def test_the_maker_is_named_once(make, model, camera):
    assert read_capture(encode(quadrants(), "JPEG", exif=exif_block(make=make, model=model))).camera == camera


@pytest.mark.parametrize("kind", KINDS)
def test_damage_never_raises(kind):
    file, random = encode(quadrants(16, 16), kind, exif=exif_block()), np.random.default_rng(0)
    found = set()
    for _ in range(500):
        damaged = np.frombuffer(file, np.uint8).copy()
        damaged[random.integers(len(file), size=6)] = random.choice([0, 1, 127, 255], 6)
        found.add(read_capture(damaged[: random.integers(2 * len(file))].tobytes()))
    assert {EXPECTED, (None, None)} <= found


def test_a_missing_file_has_no_date(tmp_path):
    assert read_capture(tmp_path / "gone.jpg") == read_capture(tmp_path) == (None, None)
