import io
import os
import struct
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from cbir_faiss.errors import ImageError, ImageTooLargeError, InputError
from cbir_faiss.images import decode as decoding
from cbir_faiss.images.decode import count_frames, decode, decode_frame, read_header
from cbir_faiss.images.sources import read_file, read_source
from cbir_faiss.images.thumbnails import make_thumbnail
from tests.images.files import BLUE, GREEN, GREY, RED, STORED, WHITE, encode, error, exif_block, noise, png, quadrants

FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF"]
OTHER_STILLS = ["TGA", "JPEG2000", "PPM", "PCX", "QOI", "DDS", "SGI"]


def oriented(kind, orientation, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encode(STORED[orientation](quadrants()), kind, exif=exif, **options)


def jpeg_claiming(width, height):
    head, marker, rest = encode(quadrants(), "JPEG").partition(b"\xff\xc0")
    return head + marker + rest[:3] + struct.pack(">HH", height, width) + rest[7:]


def red_green_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")


@pytest.mark.parametrize("kind", FORMATS + OTHER_STILLS)
def test_every_format_reads_whatever_its_name(kind, tmp_path):
    path = tmp_path / "снимок 写真.JPG"
    path.write_bytes(encode(quadrants(), kind))
    assert decode(str(path), 48)[1:3] == (192, 128)
    assert error(path, quadrants(32, 48)) < 4


def test_every_kind_of_source_gives_the_same_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (201, 303, 3), np.uint8)
    file, opaque = encode(pixels, "PNG"), np.dstack([pixels, np.full((201, 303), 255, np.uint8)])
    buffers = (file, bytearray(file), memoryview(file), io.BytesIO(file))
    for source in (*buffers, Image.open(io.BytesIO(file)), np.asfortranarray(pixels), opaque):
        assert error(source, decode(pixels, 48).pixels) == 0


def test_a_callers_image_is_left_as_it_was():
    image = Image.open(io.BytesIO(oriented("JPEG", 6)))
    assert error(image, quadrants(16, 24), side=24) < 4
    assert image.size == (128, 192)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((1, 1), (96, 96)), ((1, 5000), (1, 96)), ((5000, 3), (96, 1)), ((20, 30), (64, 96))],
)
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_the_long_side_becomes_the_working_size(kind, shape, expected):
    assert decode(encode(np.zeros(shape, np.uint8), kind), 96).pixels.shape == (*expected, 3)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF")] + [("TIFF", {"compression": "tiff_lzw"})],
)
def test_exif_orientation_is_undone(kind, options, orientation):
    file = oriented(kind, orientation, **options)
    assert decode(file, 48)[1:3] == (192, 128)
    assert error(file, quadrants(32, 48)) < 4
    assert error(file, GREEN, 16, box=(110, 8, 64, 40)) < 4


@pytest.mark.parametrize("options", [{"exif": b"Exif\0\0nonsense"}, {"icc_profile": b"nonsense"}])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_broken_metadata_is_ignored(kind, options):
    assert error(encode(quadrants(), kind, **options), quadrants(32, 48)) < 4


@pytest.mark.parametrize(
    ("kind", "mode"),
    [(kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF")] + [("PNG", "RGBA"), ("PNG", "P")],
)
def test_an_icc_profile_is_applied(kind, mode):
    image = Image.fromarray(quadrants()).quantize().convert(mode)
    assert error(encode(image, kind, icc_profile=red_green_swapped()), quadrants(32, 48)[..., [1, 0, 2]]) < 4


def test_a_profile_for_another_color_space_is_ignored():
    assert error(encode(Image.new("L", (9, 9), 128), "PNG", icc_profile=red_green_swapped()), GREY) == 0


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk(kind):
    assert error(encode(Image.fromarray(quadrants()).convert("CMYK"), kind), quadrants(32, 48)) < 4


@pytest.mark.parametrize(
    ("kind", "dtype", "level"),
    [
        ("PNG", "<u2", 128 * 257),
        ("TIFF", "<u2", 128 * 257),
        ("TIFF", ">u2", 128 * 257),
        ("TIFF", "i4", 128 * 257),
        ("TIFF", "f4", 128 / 255),
        ("PNG", "u1", 128),
    ],
)
def test_grey_of_any_depth_keeps_its_tone(kind, dtype, level):
    assert error(encode(np.full((8, 8), level, dtype), kind), GREY) == 0


def test_sixteen_bit_color_and_one_bit_pictures():
    assert error(png(1, 1, 16, 2, b"\0" + struct.pack(">3H", *(257 * level for level in RED))), RED) == 0
    assert error(encode(np.ones((8, 8), bool), "PNG"), WHITE) == 0


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("TIFF", "RGBA"), ("WEBP", "RGBA")])
@pytest.mark.parametrize("side", [20, 96, 300])
def test_colors_under_transparency_never_count(kind, mode, side):
    shown = np.random.default_rng(0).random((128, 192, 1)) < 0.5

    def hiding(color):
        pixels = np.where(shown, (*BLUE, 255), (*color, 0)).astype(np.uint8)
        return encode(Image.fromarray(pixels).convert(mode), kind, lossless=True, exact=True)

    assert error(hiding(RED), decode(hiding(GREEN), side).pixels, side) == 0


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_transparent_palette_entry_is_white(kind):
    image, expected = Image.fromarray(quadrants()).quantize(), quadrants(32, 48)
    expected[:16, :24] = WHITE
    assert error(encode(image, kind, transparency=image.getpixel((0, 0))), expected) == 0


@pytest.mark.parametrize(
    ("depth", "samples", "key"),
    [
        (1, b"\x00", [0]),
        (2, b"\x40", [1]),
        (4, b"\x50", [5]),
        (8, b"\x50", [0x50]),
        (16, b"\x50\x11", [0x5011]),
        (8, b"\x10\x20\x30", [0x10, 0x20, 0x30]),
        (16, b"\x10\x01\x20\x02\x30\x03", [0x1001, 0x2002, 0x3003]),
    ],
)
def test_a_pngs_transparent_color_is_white(depth, samples, key):
    file = png(1, 1, depth, len(key) - 1, b"\0" + samples, struct.pack(f">{len(key)}H", *key))
    assert error(file, WHITE) == 0


def test_half_transparent_black_is_grey():
    assert error(np.full((4, 4, 4), (0, 0, 0, 127), np.uint8), GREY) == 0


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF", "AVIF", "MPO"])
def test_an_animation_gives_its_first_frame_or_the_one_asked_for(kind):
    first, *others = (Image.new("RGB", (32, 32), color) for color in (RED, GREEN, BLUE))
    file = encode(first, kind, save_all=True, append_images=others)
    colors = [RED] if kind == "MPO" else [RED, GREEN, BLUE]  # an MPO's other pictures are views of the same scene
    assert count_frames(file) == len(colors)
    assert max(error(file, color, frame=frame) for frame, color in enumerate(colors)) < 4
    with pytest.raises(InputError, match="no frame"):
        decode(file, 48, frame=len(colors))


@pytest.mark.parametrize("share", [0, 0.002, 0.02, 0.5, 0.97])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in FORMATS + OTHER_STILLS]
    + [("JPEG", {"progressive": True}), ("TIFF", {"compression": "tiff_lzw"})],
)
def test_an_empty_or_cut_off_file_is_reported(kind, options, share, tmp_path):
    file = encode(np.random.default_rng(0).integers(0, 256, (128, 192, 3), np.uint8), kind, **options)
    path = tmp_path / "cut"
    path.write_bytes(file[: int(share * len(file))])
    with pytest.raises(ImageError, match=r"^can't read .*cut: \S[^\n]*$"):
        decode(path, 24)


@pytest.mark.parametrize(
    "source",
    [
        b"plain text",
        b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n",
        np.zeros((4, 4, 3)),
        np.zeros((4, 4, 2), np.uint8),
        np.zeros(4, np.uint8),
        np.zeros((0, 4, 3), np.uint8),
        None,
        io.StringIO("text"),
        "no\0file",
    ],
    ids=range(9),
)
def test_what_is_no_image_is_refused(source):
    with pytest.raises(ImageError):
        decode(source, 48)


@pytest.mark.parametrize("path", ["two\nlines.jpg", "x" * 50_000], ids=["newline", "long"])
def test_an_odd_path_gives_one_short_line(path):
    with pytest.raises(ImageError, match=r"^[^\n]{,300}$"):
        decode(path, 48)


def test_only_regular_files_are_read(tmp_path):
    with pytest.raises(ImageError, match=r"missing\.jpg"):
        decode(tmp_path / "missing.jpg", 48)
    with pytest.raises(ImageError, match="not a regular file"):
        read_file(tmp_path)
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(ImageError, match="not a regular file"):
            read_file(tmp_path / "pipe")


@pytest.mark.parametrize(
    "file",
    [*(png(side, side, 8, 2) for side in (9_000, 12_000, 60_000)), jpeg_claiming(20_000, 20_000)],
    ids=["81 MP", "144 MP", "3600 MP", "400 MP JPEG"],
)
def test_too_many_pixels_are_refused_from_the_header_alone(file):
    with pytest.raises(ImageTooLargeError, match="limit"):
        decode(file, 96)


def test_too_many_bytes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("cbir_faiss.images.sources.MAX_BYTES", 100)
    path = tmp_path / "large.png"
    path.write_bytes(bytes(101))
    for read in (lambda: read_file(path), lambda: decode(path, 48), lambda: decode(bytes(101), 48)):
        with pytest.raises(ImageTooLargeError, match="101 bytes"):
            read()
    with pytest.raises(ImageTooLargeError, match="100 bytes"):
        decode(io.BytesIO(bytes(101)), 48)


@pytest.mark.parametrize("box", [None, (8, 8, 16, 16)])
def test_a_jpeg_past_the_pixel_limits_is_never_held_whole(monkeypatch, box):
    file, held, convert = encode(quadrants(), "JPEG"), [], decoding.to_eight_bits
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    monkeypatch.setattr("cbir_faiss.images.formats.jpeg.MAX_PIXELS", 10_000)
    monkeypatch.setattr(decoding, "to_eight_bits", lambda image: held.append(image.size) or convert(image))
    assert decode(file, 96, box)[1:3] == (192, 128)
    assert held == [(96, 64)]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("box", [(0, 0, 768, 512), (301, 203, 400, 200), (370, 240, 30, 40), (767, 511, 1, 1)])
def test_a_box_is_like_a_crop(kind, box):
    (x, y, width, height), pixels = box, quadrants(512, 768)
    cropped = decode(pixels[y : y + height, x : x + width], 48).pixels
    assert error(encode(pixels, kind, subsampling=0), cropped, box=box) < 4


@pytest.mark.parametrize("box", [(100, 0, 93, 9), (0, 0, 9, 129), (-1, 0, 9, 9), (0, 0, 0, 0), (5, 5, 9, -2)])
def test_a_box_must_lie_in_the_image(box):
    with pytest.raises(InputError, match="192 × 128"):
        decode(quadrants(), 48, box)


def test_a_source_that_was_read_outlives_the_callers_buffer_file_and_image():
    array, buffer = np.full((8, 8), 128, np.uint8), bytearray(oriented("PNG", 6))
    with io.BytesIO(buffer) as file, Image.open(io.BytesIO(buffer)) as image:
        file.seek(0, io.SEEK_END)  # as after saving into it
        grey, *others = map(read_source, (array, buffer, file, image))
        image.close()
    array[:], buffer[:] = 0, b""
    assert error(grey, GREY) == 0
    assert [error(each, quadrants(32, 48)) for each in others] == [0, 0, 0]
    for closed in (file, image):
        with pytest.raises(ImageError, match="closed"):
            read_source(closed)


def test_a_pipe_is_read_to_its_end():
    reading, writing = os.pipe()
    os.write(writing, encode(quadrants(), "PNG"))
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert error(pipe, quadrants(32, 48)) == 0


def test_a_thumbnail_has_the_size_asked_for_and_no_metadata():
    thumbnail = Image.open(io.BytesIO(make_thumbnail(encode(quadrants(), "JPEG", exif=exif_block()), 60)))
    assert (thumbnail.format, thumbnail.size, dict(thumbnail.getexif())) == ("JPEG", (60, 40), {})


def test_a_frame_for_comparing_keeps_its_pixels_and_its_transparency():
    pixels = np.dstack([noise(), noise()[::-1, :, 0]])
    assert np.array_equal(decode_frame(encode(pixels, "PNG"), 500).pixels, pixels)
    pixels[..., 3] = 255
    assert np.array_equal(decode_frame(encode(pixels, "PNG"), 500).pixels, pixels[..., :3])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_shrunken_frame_covers_exactly_the_picture(kind):
    halves = np.zeros((322, 322), np.uint8)  # an eighth of this rounds up to 41, which would move the edge
    halves[:, 161:] = 255
    assert abs(decode_frame(encode(halves, kind), 40).pixels.mean() - 127.5) < 1


def test_a_header_gives_the_moment_and_a_jpegs_quality():
    file = encode(quadrants(), "JPEG", exif=exif_block(), quality=70)
    assert read_header(file) == (1, "2024-06-01T14:30:05.25", tuple(Image.open(io.BytesIO(file)).quantization[0]))
    assert read_header(encode(quadrants(), "PNG")) == (1, None, None)


def test_heic_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match='"heic" extra'):
        decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64), 48)


def test_heic_with_the_extra():
    assert error(encode(quadrants(), "HEIF"), quadrants(32, 48)) < 4


def test_the_public_test_files_all_read_but_one(data):
    pytest.importorskip("pillow_heif")
    paths = [*(data / "formats").glob("*/*"), *(data / "camera").iterdir()]
    skipped = set()
    for path in (path for path in paths if path.stem not in ("LICENSE", "COPYING", "README")):
        try:
            assert max(decode(path, 96).pixels.shape) == 96
        except ImageError:
            skipped.add(path.name)
    assert len(paths) > 250
    assert skipped <= {"rgb32bf.bmp"}


@pytest.mark.parametrize(
    ("pattern", "tolerance"),
    [
        ("exif-orientation-examples/Landscape_*", 2),
        ("exif-orientation-examples/Portrait_*", 2),
        ("pillow/hopper*", 10),
        ("pillow/pil_sample_*", 20),
        ("pillow_heif/RGB_1*", 2),
        ("pillow_heif/L_*", 2),
        ("wide-gamut-tests/P3-sRGB-color-bars.*", 2),
    ],
)
def test_public_copies_of_one_picture_look_alike(data, pattern, tolerance):
    if "heif" in pattern:
        pytest.importorskip("pillow_heif")
    first, *others = sorted((data / "formats").glob(pattern))
    assert max(error(path, decode(first, 48).pixels) for path in others) < tolerance
