"""Decoding shares a process with the host program and with other threads."""

import io
import os
import struct
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import tifffile
from PIL import Image, ImageFile

from cbir_faiss.errors import ImageError, ImageTooLargeError
from cbir_faiss.images import decode as decoding
from cbir_faiss.images import memory
from cbir_faiss.images.decode import decode
from tests.images.files import encode, error, noise, png, quadrants


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "TIFF"])
def test_a_host_that_loads_truncated_images(kind, monkeypatch):
    file = encode(noise(), kind)
    expected = decode(file, 48).pixels
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert error(file, expected) == 0
    with pytest.raises(ImageError):
        decode(file[: len(file) // 2], 48)
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_host_with_a_low_pixel_limit(kind, monkeypatch):
    file, box = encode(quadrants(), kind), (20, 20, 100, 90)
    expected = decode(file, 96, box).pixels
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert error(file, expected, 96, box) == 0
    assert Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.parametrize("file", [png(20_000, 20_000, 8, 2), b"P6 20000 20000 255 "], ids=["PNG", "PPM"])
def test_a_host_with_no_pixel_limit(file, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    with pytest.raises(ImageTooLargeError):
        decode(file, 48)


def test_the_heic_plugin_is_not_registered(monkeypatch):
    file = encode(quadrants(), "HEIF")
    monkeypatch.setattr(Image, "OPEN", {})
    decode(file, 48)
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize("action", ["always", "error"])
def test_pillows_warnings_reach_no_one_and_the_filters_stay(action):
    # This TIFF's RowsPerStrip has two values, where one is expected.
    file = encode(quadrants(), "TIFF").replace(struct.pack("<HHI", 278, 4, 1), struct.pack("<HHI", 278, 3, 2))
    with warnings.catch_warnings(record=True, action=action) as caught:
        before = list(warnings.filters)
        assert error(file, quadrants(32, 48)) == 0
        assert (caught, warnings.filters) == ([], before)


def test_a_cut_off_tiff_prints_nothing(capfd):
    tifffile.imwrite(file := io.BytesIO(), noise(), compression="zlib")
    with pytest.raises(ImageError):
        decode(file.getvalue()[:-500], 48)
    assert capfd.readouterr() == ("", "")


def test_large_images_decode_one_at_a_time_and_small_ones_pass_them(monkeypatch):
    large, small, convert = encode(quadrants(), "PNG"), encode(quadrants(8, 8), "PNG"), decoding.to_eight_bits
    entered, may_finish = threading.Semaphore(0), threading.Event()

    def pausing(image):
        if image.width > 8:
            entered.release()
            may_finish.wait()
        return convert(image)

    monkeypatch.setattr(memory, "SMALL_JOB", 10_000)
    monkeypatch.setattr(memory, "_large", memory.Budget(20_000))  # less than one large image needs
    monkeypatch.setattr(decoding, "to_eight_bits", pausing)
    with ThreadPoolExecutor(4) as threads:
        try:
            jobs = [threads.submit(decode, large, 48) for _ in range(3)]
            assert entered.acquire(timeout=60)
            assert threads.submit(decode, small, 48).result(60).width == 8
            assert not entered.acquire(timeout=0.1)
        finally:
            may_finish.set()
        assert [job.result(60).width for job in jobs] == [192] * 3


def test_a_failed_job_gives_its_memory_back():
    budget = memory.Budget(10)
    with pytest.raises(KeyError), budget.reserve(10):
        raise KeyError
    assert budget._free == 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_with_a_whole_budget():
    with memory.reserve(memory.LARGE_BUDGET):
        if not (child := os.fork()):
            os._exit(memory._large._free != memory.LARGE_BUDGET)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "AVIF", "ICO"])
def test_the_full_size_pixels_are_freed_with_the_reservation(kind, monkeypatch):
    held, convert, reserve = [], decoding.to_eight_bits, memory.reserve

    @contextmanager
    def checking(size):
        with reserve(size):
            yield
            assert [image() for image in held] == [None]

    monkeypatch.setattr(decoding, "to_eight_bits", lambda image: held.append(weakref.ref(image)) or convert(image))
    monkeypatch.setattr(decoding, "reserve", checking)
    assert max(decode(encode(quadrants(), kind), 10).image.size) == 10
