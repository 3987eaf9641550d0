"""The few EXIF tags that are used: orientation, date and camera.

Pillow's EXIF reader warns of, or gives up on, flaws that real cameras write, and it costs as much as decoding a small
photo. This one reads only the values asked for, so a flaw elsewhere does no harm.
"""

import io
import re
import struct
from datetime import datetime
from typing import BinaryIO, NamedTuple

from PIL.ExifTags import IFD, Base

ASCII, SHORT, LONG, SUB_DIRECTORY, LONG8, SUB_DIRECTORY8, UTF8 = 2, 3, 4, 13, 16, 18, 129  # TIFF's field types
INTEGER_CODES = {SHORT: "H", LONG: "I", SUB_DIRECTORY: "I", LONG8: "Q", SUB_DIRECTORY8: "Q"}
EXIF_PREFIX = b"Exif\0\0"
MAX_ENTRIES = 1000
MAX_VALUE_BYTES = 256
DATE = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)(?:\D(\d\d)\D(\d\d)(?:\D(\d\d))?)?")
XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)(\d)')


class Capture(NamedTuple):
    """When a picture was taken, and with what. Either is None if the file doesn't say."""

    taken: str | None = None
    """ISO text by the camera's own clock, with no time zone: "2024-06-01T14:30:05"."""
    camera: str | None = None
    """The maker and the model: "Canon EOS 20D"."""


class Directory:
    """One table of tags in a TIFF structure, which is how EXIF is stored. Whatever is broken reads as absent."""

    def __init__(self, file: BinaryIO, offset: int | None = None) -> None:
        """Read the table at `offset`, or the first one, of a `file` that starts with a TIFF header."""
        self._file = file
        header = self._read(0, 16).ljust(16, b"\0")
        self._order = "<" if header.startswith(b"II") else ">"
        is_big_tiff = header[2:4] in (b"+\0", b"\0+")
        self._pointer = struct.Struct(self._order + ("Q" if is_big_tiff else "I"))
        counter = struct.Struct(self._order + ("Q" if is_big_tiff else "H"))
        entry = struct.Struct(self._order + ("HHQ8s" if is_big_tiff else "HHI4s"))
        if offset is None:
            [offset] = self._pointer.unpack_from(header, self._pointer.size) if header[:2] in (b"II", b"MM") else [0]
        [count] = counter.unpack(self._read(offset, counter.size).ljust(counter.size, b"\0")) if offset else [0]
        table = self._read(offset + counter.size, min(count, MAX_ENTRIES) * entry.size)
        whole = table[: len(table) - len(table) % entry.size]
        self._first_entry, self._entry_size = offset + counter.size, entry.size
        self._entries: dict[int, tuple[int, int, int, bytes]] = {each[0]: each for each in entry.iter_unpack(whole)}

    def __contains__(self, tag: int) -> bool:
        return tag in self._entries

    def numbers(self, tag: int) -> list[int]:
        """Return the first few values of an integer tag."""
        if tag not in self._entries or not (code := INTEGER_CODES.get(self._entries[tag][1])):
            return []
        unit = struct.calcsize(self._order + code)
        value = self._value(tag, unit)
        return list(struct.unpack_from(f"{self._order}{len(value) // unit}{code}", value))

    def number(self, tag: int) -> int | None:
        """Return the first value of an integer tag."""
        return next(iter(self.numbers(tag)), None)

    def text(self, tag: int) -> str:
        """Return a text tag as one printable line, or ""."""
        if tag not in self._entries or self._entries[tag][1] not in (ASCII, UTF8):
            return ""
        words = self._value(tag, 1).partition(b"\0")[0].decode(errors="ignore").split()
        return " ".join(word for word in words if word.isprintable())

    def children(self, tag: int) -> list["Directory"]:
        """Return the tables that a tag points to."""
        return [Directory(self._file, offset) for offset in self.numbers(tag)]

    def position(self, tag: int) -> int:
        """Return where in the file the value of a tag lies, if it is small enough to be in the table."""
        return self._first_entry + (list(self._entries).index(tag) + 1) * self._entry_size - self._pointer.size

    def _value(self, tag: int, unit: int) -> bytes:
        _, _, count, field = self._entries[tag]
        if count * unit <= len(field):
            return field[: count * unit]
        return self._read(self._pointer.unpack(field)[0], min(count * unit, MAX_VALUE_BYTES))

    def _read(self, offset: int, size: int) -> bytes:
        if offset >= 2**40:  # past any file, and more than some file systems will seek to
            return b""
        self._file.seek(offset)
        return self._file.read(size)


class Exif:
    """A picture's EXIF: its main table, and the table of shooting details that the main one usually points to."""

    def __init__(self, main: Directory, details: Directory | None = None) -> None:
        self._main = main
        # Some RAW formats keep the details in the main table.
        self._tables = [details] if details else [*main.children(IFD.Exif)[:1], main]

    @classmethod
    def parse(cls, block: bytes) -> "Exif":
        """Read an EXIF block, with or without the prefix that JPEG gives it. Some programs write that twice."""
        tiff = block.removeprefix(EXIF_PREFIX).removeprefix(EXIF_PREFIX)
        return cls(Directory(io.BytesIO(tiff))) if tiff else NO_EXIF

    def orientation(self, xmp: bytes = b"") -> int:
        """Return the orientation, which is 1 to 8 if valid. That in `xmp` counts only where EXIF has none."""
        if (orientation := self._main.number(Base.Orientation)) is not None:
            return orientation
        return int(match[1]) if (match := XMP_ORIENTATION.search(xmp)) else 1

    def capture(self) -> Capture:
        """Return the date and the camera."""
        if self is NO_EXIF:
            return Capture()
        # The plain DateTime tag is left alone: editors set it to the time of saving.
        taken = _iso(self._text(Base.DateTimeOriginal)) or _iso(self._text(Base.DateTimeDigitized))
        return Capture(taken, _camera(self._main.text(Base.Make), self._main.text(Base.Model)))

    def moment(self) -> str | None:
        """Return the date with its fraction of a second, if it has one. This tells the frames of a burst apart."""
        taken, fraction = self.capture().taken, self._text(Base.SubsecTimeOriginal)
        return f"{taken}.{fraction}" if taken and fraction.isascii() and fraction.isdigit() else taken

    def _text(self, tag: int) -> str:
        return next((table.text(tag) for table in self._tables if tag in table), "")


NO_EXIF = Exif(Directory(io.BytesIO()))


def _iso(text: str) -> str | None:
    if not (match := DATE.match(text)):
        return None
    year, month, day, hour, minute, second = map(int, match.groups("0"))
    try:
        return datetime(year, month, day, hour, minute, second).isoformat()
    except ValueError:  # a camera whose clock was never set writes zeros
        return None


def _camera(make: str, model: str) -> str | None:
    """Name the maker once: "NIKON CORPORATION" and "NIKON D70" give "NIKON D70"."""
    if make and make.split()[0].casefold() in model.casefold():
        return model
    return f"{make} {model}".strip() or None
