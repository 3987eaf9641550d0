"""The tables that make metadata searchable.

Every metadata value is a row (key, value, slot) in `words`, as text. If it reads as a number it is in `numbers` too.
Any other value with a digit, such as a date or "1,234", is in `unclear` too. `gaps` has a row for each descriptor
that an image lacks.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import JsonValue

from cbir_faiss.backends.interface import Record

TABLES = ("words", "numbers", "unclear", "gaps")
LONGEST_WORD = 500  # longer text is matched by its start and a hash, to fit a database index

POINT_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
COMMA_NUMBER = re.compile(r"[+-]?(\d+,(\d{1,2}|\d{4,})|0,\d+)", re.ASCII)  # but 1,234 may be a thousand


class Attribute(NamedTuple):
    table: str
    key: str
    value: str | float


def attributes(record: Record, gaps: Iterable[str] = ()) -> set[Attribute]:
    """Return the rows that let filters find an image."""
    rows = {Attribute("gaps", name, "") for name in gaps}
    for key, values in record.metadata().items():
        for value in values if isinstance(values, list) else [values]:
            rows.update(_attributes(key, value))
    return rows


def _attributes(key: str, value: JsonValue) -> Iterator[Attribute]:
    if value is None or isinstance(value, dict | list):
        return
    text = as_text(value)
    yield Attribute("words", key, as_word(text))
    if key == "folder":  # an image is in every folder above it too
        yield from (Attribute("words", key, as_word(text[: at.start()])) for at in re.finditer("(?<=.)/", text))
        return
    text = text.strip()
    if isinstance(value, float) or POINT_NUMBER.fullmatch(text) or COMMA_NUMBER.fullmatch(text):
        yield Attribute("numbers", key, float(text.replace(",", ".")))
    elif re.search(r"\d", text):
        yield Attribute("unclear", key, text[:40])


def as_text(value: bool | int | float | str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_word(text: str) -> str:
    if len(text) <= LONGEST_WORD:
        return text
    from hashlib import sha256

    return text[:LONGEST_WORD] + sha256(text.encode()).hexdigest()
