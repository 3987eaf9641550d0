"""A file, decoded for comparing, with what is known of how it was stored."""

from functools import cached_property

import numpy as np
from PIL import Image

from cbir_faiss.images.decode import decode_frame, read_header
from cbir_faiss.matching.duplicates.files import File
from cbir_faiss.matching.duplicates.quality import blockiness
from cbir_faiss.matching.duplicates.sketch import Sketch

PHOTO_SIDE, DRAWING_SIDE = 1000, 2000  # the most pixels compared along a side. Small print needs more than a photo.
PLAIN_PHOTO = 0.5  # a picture with more plain background than this counts as a drawing
PALETTE_ROUGHNESS, UNKNOWN_ROUGHNESS = 50, 14  # as of JPEG qualities 15 and 45
BLOCKY = 1.25


class Picture:
    """`image` may be reduced, whereas `size` is the original's. Raises ImageError if the file can't be read."""

    def __init__(self, file: File, sketch: Sketch) -> None:
        self.file, self.sketch, self._content = file, sketch, file.read()
        self.header = read_header(self._content)
        self.is_photo = sketch.plain < PLAIN_PHOTO
        self._side = PHOTO_SIDE if self.is_photo else DRAWING_SIDE
        decoded = decode_frame(self._content, self._side)
        self.image, self.size = decoded.image, file.size or (decoded.width, decoded.height)
        self.is_reduced = self.image.size != self.size
        self.is_transparent = self.image.mode == "RGBA"

    def frame(self, number: int) -> Image.Image:
        return decode_frame(self._content, self._side, number).image if number else self.image

    def at_full_size(self) -> Image.Image:
        return decode_frame(self._content, max(self.size)).image if self.is_reduced else self.image

    @property
    def is_lossy(self) -> bool:
        """Whether it lost detail by another means than JPEG: to a palette, or to AVIF, HEIC or WebP's lossy codec."""
        head = self._content[:12]
        return self._has_palette or head[4:8] == b"ftyp" or (head[8:] == b"WEBP" and b"VP8L" not in self._content)

    @cached_property
    def roughness(self) -> float:
        """How coarsely it was stored, as a JPEG's mean step for its lowest frequencies."""
        stated = float(np.reshape(self.header.quantization or [0] * 64, (8, 8))[:3, :3].mean())
        # A rough JPEG that was saved again as a fine one, or as a PNG, still shows its blocks.
        was_rough = blockiness(np.asarray(self.image)[::4, :, 1]) > BLOCKY
        return max(stated, PALETTE_ROUGHNESS * self._has_palette, UNKNOWN_ROUGHNESS * (self.is_lossy or was_rough))

    @property
    def _has_palette(self) -> bool:
        """Whether it is a photo that was reduced to 256 colors, as a GIF or as a PNG of color type 3."""
        head = self._content[:26]
        return self.is_photo and (head.startswith(b"GIF") or (head.startswith(b"\x89PNG") and head.endswith(b"\3")))
