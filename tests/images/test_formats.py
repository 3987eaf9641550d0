"""Sound files that are easy to misread or refuse."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from cbir_faiss.errors import ImageError, ImageTooLargeError
from cbir_faiss.images.capture import read_capture
from cbir_faiss.images.decode import decode
from cbir_faiss.images.formats.raw import is_raw
from cbir_faiss.images.sources import read_source
from tests.images.files import (
    GREEN,
    GREY,
    RED,
    STORED,
    WHITE,
    chunk,
    dng,
    encode,
    error,
    flat_jpeg,
    noise,
    png,
    quadrants,
    segment,
)

pytestmark = pytest.mark.filterwarnings("error")

JPEG_CODINGS = [
    {},
    {"progressive": True},
    {"restart_marker_blocks": 3},
    {"progressive": True, "restart_marker_rows": 1},
]
RAMP = np.tile(np.linspace(0, 1, 48, dtype=np.float32), (32, 1))
SHOWN_RAMP = np.rint(255 * RAMP)[..., None]


def test_a_200_megapixel_jpeg():
    assert decode(flat_jpeg(16320, 12240), 96)[1:3] == (16320, 12240)


def test_a_lossless_jpeg_is_not_asked_to_shrink():
    assert error(flat_jpeg(800, 600, lossless=True), GREY) == 0


def test_a_jpeg_with_two_frame_headers_is_refused():
    file = flat_jpeg(800, 600)
    with pytest.raises(ImageError, match="header"):
        decode(file[:2] + segment(0xC0, b"\x08\0\x08\0\x08\1\1\x11\0") + file[2:], 48)


def test_stray_bytes_in_a_jpegs_header_are_stepped_over():
    head, marker, rest = encode(quadrants(), "JPEG").partition(b"\xff\xc0")
    assert error(head + b"stray\xff\0\xff\xff\xff" + marker + rest, quadrants(32, 48)) < 4


@pytest.mark.parametrize("missing", [1, 2])
@pytest.mark.parametrize("options", JPEG_CODINGS)
@pytest.mark.parametrize("pixels", [noise(), quadrants()], ids=["noise", "flat"])
def test_a_jpeg_that_lacks_only_its_end_marker(pixels, options, missing):
    file = encode(pixels, "JPEG", **options)
    assert error(file[:-missing], decode(file, 24).pixels, 24) == 0


@pytest.mark.parametrize("options", JPEG_CODINGS)
def test_a_jpeg_that_lacks_more_is_refused_wherever_it_is_cut(options):
    file = encode(noise(48, 64), "JPEG", **options)
    markers = [end for end in range(len(file) - 2) if file[end] == 0xFF and file[end + 1]]
    for end in (*range(3, len(file) - 6, 11), *markers):
        with pytest.raises(ImageError):
            decode(file[:end], 8)


def test_overlapping_exif_values_still_give_the_orientation():
    tags = [(270, 2, 40, 62), (274, 3, 1, 6), (282, 5, 1, 66), (283, 5, 1, 66)]
    table = struct.pack("<IH", 8, len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + table + bytes(4) + b"sea\0" + struct.pack("<II", 72, 1) + bytes(40)
    for kind in ("JPEG", "PNG", "WEBP"):
        assert error(encode(STORED[6](quadrants()), kind, exif=exif), quadrants(32, 48)) < 4


@pytest.mark.parametrize("position", [33, -12], ids=["before the pixels", "after them"])
def test_a_png_with_megabytes_of_text(position):
    file = encode(STORED[6](quadrants()), "PNG")
    xmp = zlib.compress(b'<x tiff:Orientation="6">' + b"<li>history</li>" * 400_000)
    text = chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + xmp) + chunk(b"zTXt", b"Comment\0\0" + xmp)
    assert error(file[:position] + text + file[position:], quadrants(32, 48)) == 0


@pytest.mark.parametrize(("white", "peak"), [(1, 1.02), (1, 6), (255, 258.5), (255, np.inf)])
def test_a_float_tiff_may_overshoot(white, peak):
    levels = RAMP * white
    levels[0, -1] = peak
    assert error(encode(levels, "TIFF"), SHOWN_RAMP) < 0.2


def test_a_float_tiff_on_no_usual_scale_is_stretched():
    assert error(encode(RAMP * 3, "TIFF"), SHOWN_RAMP) < 0.2


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("dtype", "black"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_white_is_zero(dtype, black, order, compression):
    file = io.BytesIO()
    levels = (1 - RAMP) * black + (0.5 if black > 1 else 0)
    tifffile.imwrite(file, levels.astype(dtype), byteorder=order, photometric="miniswhite", compression=compression)
    assert error(file, SHOWN_RAMP) < 0.2
    if order == "<":
        assert error(read_source(Image.open(file)), SHOWN_RAMP) < 0.2


def test_pages_have_their_own_sizes():
    file = encode(quadrants(), "TIFF", save_all=True, append_images=[Image.new("RGB", (30, 60), GREEN)])
    assert decode(file, 48, frame=1)[1:3] == (30, 60)


def test_a_heic_has_its_own_size_and_not_its_thumbnails():
    file = encode(quadrants(512, 768), "HEIF", thumbnails=[384])
    assert decode(file, 48)[1:3] == (768, 512)
    assert error(file, quadrants(32, 48)) < 4
    assert error(file, GREEN, box=(420, 20, 300, 200)) < 4


def test_a_huge_webp_has_the_same_pixels_by_either_decoder(monkeypatch):
    files = [encode(pixels, "WEBP") for pixels in (noise(), np.dstack([noise(), noise()[::-1, :, 0]]))]
    expected = [decode(file, 48).pixels for file in files]
    monkeypatch.setattr("cbir_faiss.images.formats.pillow.HUGE_WEBP", 0)
    assert [error(file, pixels) for file, pixels in zip(files, expected, strict=True)] == [0, 0]


@pytest.mark.parametrize("resolutions", [1, 6])
def test_jpeg_2000_of_an_odd_size(resolutions):
    file = encode(np.full((403, 601, 3), RED, np.uint8), "JPEG2000", num_resolutions=resolutions)
    assert decode(file, 48)[1:3] == (601, 403)
    assert error(file, RED) == 0


def test_a_photoshop_file():
    header = b"8BPS" + struct.pack(">H6xHIIHH", 1, 3, 128, 192, 8, 3) + bytes(14)
    assert error(header + quadrants().transpose(2, 0, 1).tobytes(), quadrants(32, 48)) == 0


@pytest.mark.parametrize("stored_as", ["png", "bmp"])
def test_an_icon_file_gives_its_largest_picture(stored_as):
    file = encode(Image.fromarray(quadrants(128, 128)).convert("RGBA"), "ICO", bitmap_format=stored_as)
    assert decode(file, 32)[1:3] == (128, 128)
    assert error(file, quadrants(32, 32), 32) == 0


def test_an_icon_file_cannot_hide_a_huge_picture():
    with pytest.raises(ImageTooLargeError):
        decode(struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, 99, 22) + png(9_200, 9_200, 8, 6), 48)


def disc(fill, outline=None):
    image = Image.new("RGBA", (96, 96))
    ImageDraw.Draw(image).ellipse((16, 16, 80, 80), fill, outline, width=4)
    return image


@pytest.mark.parametrize("fill", [WHITE, (238, 238, 238), (255, 255, 255, 138)])
@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("WEBP", "RGBA"), ("GIF", "RGBA")])
def test_a_white_icon_is_seen_on_dark_grey(kind, mode, fill):
    file = encode(disc(fill).convert(mode), kind)
    pixels = decode(file, 48).pixels
    assert pixels[0, 0].max() < 64 < 150 < pixels[24, 24].min()
    assert error(file, pixels[0, 0], box=(0, 0, 8, 8)) == 0


def test_what_shows_on_white_stays_on_white():
    shaded = Image.linear_gradient("L").resize((96, 96)).point(lambda level: 255 - level // 5).convert("RGBA")
    shaded.putalpha(disc(WHITE).getchannel("A"))
    window = Image.new("RGBA", (96, 96))
    ImageDraw.Draw(window).rounded_rectangle((0, 0, 95, 95), 8, WHITE)
    for image in (disc(RED), disc("yellow"), disc(WHITE, "black"), disc((0, 0, 0, 0)), shaded, window):
        assert tuple(decode(image, 96).pixels[0, 0]) == WHITE


@pytest.fixture
def rawpy():
    return pytest.importorskip("rawpy")


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("orientation", STORED)
def test_a_raw_file_is_its_upright_preview_at_the_sensors_size(rawpy, orientation, jpeg):
    preview = np.ascontiguousarray(STORED[orientation](quadrants()))
    file = dng(preview, orientation, (4 * preview.shape[0], 4 * preview.shape[1]), jpeg)
    decoded = decode(file, 48)
    assert decoded[1:3] == (768, 512)
    assert decoded.capture == read_capture(file) == ("2023-02-03T04:05:06", "Acme R1")
    assert error(file, quadrants(32, 48)) < 4
    assert error(file, GREEN, box=(420, 20, 300, 200)) < 4


def test_a_preview_that_is_upright_already_or_of_another_shape(rawpy):
    assert error(dng(quadrants(192, 128), orientation=6), quadrants(48, 32)) < 1
    assert decode(dng(quadrants(108, 192)), 48)[1:3] == (768, 432)


def test_a_raw_file_with_no_preview_is_developed(rawpy):
    decoded = decode(dng(None, orientation=6), 48)
    assert decoded[1:3] == (512, 768)
    assert decoded.pixels[:20].mean() > 200 > 50 > decoded.pixels[28:].mean()


def test_a_damaged_raw_file_is_reported(rawpy):
    with pytest.raises(ImageError, match="RAW file"):
        decode(b"IIRO" + bytes(5000), 48)


def test_raw_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(ImageError, match='"raw" extra'):
        decode(dng(quadrants()), 48)


def test_raw_is_told_from_tiff_by_its_sensor_data():
    def tiff(second, photometric):
        with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
            file.write(quadrants(), subifds=1, extratags=[(271, "s", 0, "NIKON")])
            file.write(second, photometric=photometric)
        return buffer.getvalue()

    assert is_raw(tiff(np.zeros((64, 64), np.uint16), "cfa"))
    assert not is_raw(tiff(quadrants(16, 24), "rgb"))
