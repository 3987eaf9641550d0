"""TIFF, read by Pillow's plugin, with its gaps filled."""

import io
from typing import TYPE_CHECKING, cast

from PIL import Image
from PIL.ExifTags import Base

from cbir_faiss.errors import ImageError
from cbir_faiss.images.capture import find_exif
from cbir_faiss.images.color import WHITE_IS_ZERO
from cbir_faiss.images.exif import Directory
from cbir_faiss.images.formats.base import Loaded
from cbir_faiss.images.formats.pillow import PillowReader, Plugin

if TYPE_CHECKING:
    from PIL.TiffImagePlugin import TiffImageFile

UNCOMPRESSED = 1


class TiffReader(PillowReader):
    """A page of a TIFF file. Pillow turns it upright itself."""

    def _open(self, content: bytes, plugin: Plugin) -> Image.Image:
        self._file_size = len(content)
        first = Directory(io.BytesIO(content))
        # Pillow opens big-endian 16-bit grey only if it is marked BlackIsZero. The true mark is put back after loading.
        self._is_relabeled = (
            content.startswith(b"MM")
            and first.numbers(Base.BitsPerSample) == [16]
            and first.number(Base.PhotometricInterpretation) == WHITE_IS_ZERO
        )
        if self._is_relabeled:
            position = first.position(Base.PhotometricInterpretation)
            content = b"".join((content[:position], b"\0\1", content[position + 2 :]))
        image = super()._open(content, plugin)
        image.seek(self._frame)  # pages differ in size, and seeking decodes nothing
        return image

    def _read_metadata(self, content: bytes) -> None:
        self.exif, self.profile = find_exif(io.BytesIO(content)), self._image.info.get("icc_profile")

    def _load(self, reduction: float) -> Loaded:
        image = cast("TiffImageFile", self._image)
        if self._is_cut_off(image):  # libtiff would say so too, but on standard error
            raise ImageError("the TIFF is truncated")
        image.load()
        self.size = image.size
        if self._is_relabeled and not self._frame:
            image.tag_v2[Base.PhotometricInterpretation] = WHITE_IS_ZERO
        return Loaded(image)

    def _is_cut_off(self, image: "TiffImageFile") -> bool:
        tags = image.tag_v2
        if tags.get(Base.Compression, UNCOMPRESSED) == UNCOMPRESSED:
            return False  # Pillow reads these itself, and their byte counts are often wrong
        starts = tags.get(Base.StripOffsets) or tags.get(Base.TileOffsets) or ()
        sizes = tags.get(Base.StripByteCounts) or tags.get(Base.TileByteCounts) or ()
        return not starts or any(start + size > self._file_size for start, size in zip(starts, sizes, strict=False))
