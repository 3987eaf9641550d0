"""Camera RAW files, read by the preview that the camera embeds. This needs rawpy."""

import io

from PIL import Image
from PIL.ExifTags import Base

from cbir_faiss.errors import ImageError, import_extra
from cbir_faiss.images.capture import CR3_BRAND, FUJI_SIGNATURE, find_exif
from cbir_faiss.images.exif import Directory
from cbir_faiss.images.formats.base import Loaded, Reader, checked_size
from cbir_faiss.images.formats.jpeg import MAX_JPEG_PIXELS, JpegReader
from cbir_faiss.images.formats.pillow import GivenImage

# Fujifilm, Olympus (three), Panasonic, Canon's CRW and Minolta.
SIGNATURES = (FUJI_SIGNATURE, b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"II\x1a\0\0\0HEAPCCDR", b"\0MRM")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SENSOR_DATA = (32803, 34892)  # values of PhotometricInterpretation: a color filter array, and linear raw
MAKERS_COMPRESSIONS = (99, 262, 32767, 32769, 32770, 32772, 34713, 65000, 65535)
EXIF_ORIENTATIONS = {0: 1, 1: 2, 3: 3, 2: 4, 4: 5, 6: 6, 7: 7, 5: 8}  # by LibRaw's "flip"


def is_raw(content: bytes) -> bool:
    """Tell a RAW file by its content. Most kinds are TIFF files that hold a sensor's data."""
    if content.startswith(SIGNATURES) or content[4:12] == CR3_BRAND:
        return True
    if not content.startswith(TIFF_SIGNATURES):
        return False
    if content.startswith((b"CR\2", b"IIII"), 8):  # Canon's CR2, and Phase One
        return True
    main = Directory(io.BytesIO(content))
    return Base.DNGVersion in main or any(
        table.number(Base.PhotometricInterpretation) in SENSOR_DATA
        or table.number(Base.Compression) in MAKERS_COMPRESSIONS
        for table in (main, *main.children(Base.SubIFDs))
    )


class RawReader(Reader):
    """A RAW file. Its size is the sensor's, and its pixels are the largest preview's, if it has one."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._rawpy = rawpy = import_extra("rawpy", "raw", "Reading camera RAW")
        self.exif = find_exif(io.BytesIO(content))
        self._preview: Reader | None = None
        with rawpy.RawPy() as raw:
            try:
                raw.open_buffer(io.BytesIO(content))
                sensor = checked_size(raw.sizes.width, raw.sizes.height, MAX_JPEG_PIXELS)
                self.orientation = EXIF_ORIENTATIONS.get(raw.sizes.flip, 1)
                data = raw.extract_thumb().data
                self._preview = JpegReader(data) if isinstance(data, bytes) else GivenImage(Image.fromarray(data))
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                self.size = checked_size(*sensor)
                return
            except rawpy.LibRawError as error:
                raise ImageError("the RAW file is damaged, or from a camera that rawpy doesn't know") from error
        width, height = self._preview.size
        if self.orientation >= 5 and (width - height) * (sensor[0] - sensor[1]) < 0:
            self.orientation = 1  # the preview is stored upright already
        self.size, self.profile = _same_shape(sensor, self._preview.size), self._preview.profile

    def load(self, reduction: float) -> Loaded:
        image = self._preview.load(self._for_preview(reduction)).image if self._preview else self._develop()
        return Loaded(image, self.size[0] / image.width)

    def memory(self, reduction: float) -> int:
        return self._preview.memory(self._for_preview(reduction)) if self._preview else super().memory(reduction)

    def _for_preview(self, reduction: float) -> float:
        assert self._preview
        return reduction * self._preview.size[0] / self.size[0]

    def _develop(self) -> Image.Image:
        with self._rawpy.RawPy() as raw:
            try:
                raw.open_buffer(io.BytesIO(self._content))
                return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0))
            except self._rawpy.LibRawError as error:
                raise ImageError("the RAW file has no preview, and its sensor data can't be read") from error


def _same_shape(sensor: tuple[int, int], preview: tuple[int, int]) -> tuple[int, int]:
    """Return the sensor's size, cut to the preview's shape if the camera was set to another, such as 16:9."""
    if (sensor[0] - sensor[1]) * (preview[0] - preview[1]) < 0:
        sensor = sensor[1], sensor[0]
    across, down = sensor[0] / preview[0], sensor[1] / preview[1]
    if abs(across / down - 1) < 0.02:
        return sensor
    return round(preview[0] * min(across, down)) or 1, round(preview[1] * min(across, down)) or 1
