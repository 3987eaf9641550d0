"""The forms in which callers give an image, and reading them into memory."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cbir_faiss.errors import ImageError, ImageTooLargeError, quoted
from cbir_faiss.images.color import is_deep_grey, scale_deep_grey

Pixels: TypeAlias = NDArray[np.uint8]
FilePath: TypeAlias = str | os.PathLike[str]
ImageSource: TypeAlias = FilePath | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Pixels

MAX_BYTES = 256 * 2**20


def read_source(source: ImageSource) -> bytes | Image.Image:
    """Read an image now, so that the caller may then reuse its buffer, or close or delete its file.

    Returns:
        The encoded bytes of a path, a buffer or an open file, or a copy of a PIL image or an array.

    Raises:
        ImageError: `source` can't be read, is past the limit on bytes, or is no kind of image.
    """
    with naming(source):
        content = borrow(source)
        if isinstance(content, bytes):
            return content
        try:
            # A plain copy would lose the TIFF tags that say how deep grey is to be scaled.
            return scale_deep_grey(content) if is_deep_grey(content) else content.copy()
        except Exception as error:  # copying loads the caller's image, which may be damaged or closed
            raise undecodable(error) from error


def borrow(source: object) -> bytes | Image.Image:
    """Do as `read_source` does, but share the pixels of a PIL image or an array with the caller."""
    if isinstance(source, bytes | bytearray | memoryview):
        _check_size(memoryview(source).nbytes)
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if hasattr(source, "read"):
        return _read_stream(source)  # type: ignore[arg-type]  # file-like objects share no base class
    raise ImageError(f"an image is a path, bytes, an open file, a PIL image or an array, not {type(source).__name__}")


def read_file(path: FilePath) -> bytes:
    """Return a file's bytes.

    Raises:
        ImageError: The file can't be read, is past the limit on bytes, or isn't a regular file.
    """
    with open_file(path) as file:
        _check_size(os.fstat(file.fileno()).st_size)
        return file.read()


@contextmanager
def open_file(path: FilePath) -> Iterator[BinaryIO]:
    """Open a regular file, unbuffered. Anything else is refused, because opening a pipe would block."""
    try:
        # For a small file, pathlib would cost as much as the reading.
        if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116
            raise ImageError("not a regular file")
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            yield file
    except OSError as error:
        raise ImageError(error.strerror or str(error)) from error
    except ValueError as error:
        raise ImageError(f"not a path: {error}") from error


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the path, if `source` is one, into the message of any ImageError raised inside."""
    try:
        yield
    except ImageError as error:
        if not isinstance(source, str | os.PathLike):
            raise
        path = os.fsdecode(source)
        shown = path if len(path) <= 300 and path.isprintable() else quoted(path)  # such as base64 text, or a newline
        raise type(error)(f"can't read {shown}: {error}") from error


def undecodable(error: Exception) -> ImageError:
    """Return a decoder's own error as an ImageError of one line."""
    return ImageError(f"the image doesn't decode: {' '.join(str(error).split()) or type(error).__name__:.200}")


def _read_stream(stream: IO[bytes]) -> bytes:
    """Read an open file from its start, as Pillow does, or from where it stands if it can't seek."""
    if isinstance(stream, io.TextIOBase):
        raise ImageError('the file is open as text: open it with the mode "rb"')
    content = io.BytesIO()
    try:
        if hasattr(stream, "seekable") and stream.seekable():
            stream.seek(0)
        while block := stream.read(2**20):
            content.write(block)
            if content.tell() > MAX_BYTES:
                raise ImageTooLargeError(f"the file is past the limit of {MAX_BYTES:,} bytes")
    except (OSError, ValueError, TypeError) as error:
        raise ImageError(f"the open file can't be read: {error}") from error
    return content.getvalue()


def _from_array(array: Pixels) -> Image.Image:
    if array.dtype != np.uint8 or array.shape[2:] not in ((), (1,), (3,), (4,)) or array.ndim < 2 or not array.size:
        raise ImageError(
            "an image array is uint8 with shape (height, width) or (height, width, 3 or 4), "
            f"not {array.dtype} with shape {array.shape}"
        )
    return Image.fromarray(array[:, :, 0] if array.shape[2:] == (1,) else array)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ImageTooLargeError(f"{size:,} bytes is past the limit of {MAX_BYTES:,}")
