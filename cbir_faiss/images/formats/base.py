"""What every reader offers: facts from the header at once, and pixels on request."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from PIL import Image

from cbir_faiss.errors import ImageError, ImageTooLargeError
from cbir_faiss.images.exif import NO_EXIF, Exif

MAX_PIXELS = 80_000_000


class Loaded(NamedTuple):
    """Pixels as they are stored: in any mode, and not yet upright."""

    image: Image.Image
    scale: float = 1
    """How many times smaller than the original the image is."""


class Reader(ABC):
    """One frame of an image whose header has been read. Making a reader decodes nothing."""

    size: tuple[int, int]
    """The width and height before `orientation` is applied."""
    orientation = 1
    profile: bytes | None = None
    exif: Exif = NO_EXIF

    @abstractmethod
    def load(self, reduction: float) -> Loaded:
        """Decode the pixels. Where it saves work, they may come out up to `reduction` times smaller."""

    def memory(self, reduction: float) -> int:
        """Estimate the most bytes that loading and scaling take: the decoder's buffers and a few copies."""
        return 16 * self.size[0] * self.size[1]

    def count_frames(self) -> int:
        """Return how many frames or pages the file has."""
        return 1

    def quantization(self) -> tuple[int, ...] | None:
        """Return a JPEG's 64 luminance steps, row by row."""
        return None


def shrink_factor(reduction: float) -> int:
    """Return the largest of JPEG's scale factors, 8, 4, 2 and 1, that is at most `reduction`."""
    return 8 if reduction >= 8 else 4 if reduction >= 4 else 2 if reduction >= 2 else 1


def checked_size(width: int, height: int, limit: int = MAX_PIXELS) -> tuple[int, int]:
    """Return the size, unless it is empty or has more than `limit` pixels."""
    if not width or not height:
        raise ImageError("the image has no pixels")
    if width * height > limit:
        raise ImageTooLargeError(f"{width} × {height} pixels is past the limit of {limit:,}")
    return width, height
