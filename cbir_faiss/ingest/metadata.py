"""Metadata: checking the values that callers give, and merging them into entries."""

import datetime
import json
import os
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from uuid import UUID

import numpy as np
from pydantic_core import from_json

from cbir_faiss.backends.folder.entry import Entry, to_json
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.models import Metadata

MAX_BYTES = 64 * 1024
LONGEST_KEY = 200


def checked(id: str, values: object) -> Metadata:
    """Return a copy of a caller's metadata that holds only JSON values, or raise InputError."""
    if not isinstance(values, Mapping) or not all(isinstance(key, str) and len(key) <= LONGEST_KEY for key in values):
        raise InputError(f"the metadata of {quoted(id)} must map names of up to {LONGEST_KEY} characters to values.")
    try:
        text = json.dumps(dict(values), ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
        if len(text.encode()) > MAX_BYTES:
            raise ValueError(f"it is past the limit of {MAX_BYTES:,} bytes")
        plain: Metadata = from_json(text)  # the parser that hits use, which limits the depth
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the metadata of {quoted(id)} can't be stored: {error}.") from error
    return plain


def _plain(value: object) -> object:
    """Convert a value as databases and NumPy give it to one that JSON has."""
    match value:
        case Decimal():
            return _number(value)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case UUID() | np.datetime64():
            return str(value)
        case os.PathLike():
            return os.fspath(value)
        case np.generic() | np.ndarray():
            return value.tolist()
        case Enum():
            return value.value
        case set() | frozenset():
            return sorted(value)
        case Mapping():
            return dict(value)
    raise TypeError(f"{type(value).__name__} is not a JSON type")


def _number(value: Decimal) -> int | float | str:
    """Return a decimal as a number, or as text where a float would lose digits."""
    number = float(value)
    if not value.is_finite():
        return number  # which JSON refuses
    if value.as_tuple().exponent == 0:
        return int(value)
    return number if Decimal(repr(number)) == value else str(value)


def merged(entry: Entry, changes: Metadata) -> Entry:
    """Return the entry with `changes` written over the user's metadata. None clears a key."""
    own = entry.own_metadata | changes
    own = {key: value for key, value in own.items() if value is not None or key not in changes}
    if len(to_json(own).encode()) > MAX_BYTES:
        raise InputError(f"the metadata of {quoted(entry.record.id)} would pass the limit of {MAX_BYTES:,} bytes.")
    return entry.with_metadata(own)


def update(writer: Writer, entry: Entry, changes: Metadata) -> Entry | None:
    """Merge `changes` into a stored entry, in place. Return the new entry, or None if nothing changed."""
    changed = merged(entry, changes)
    if (changed.record, changed.facts) == (entry.record, entry.facts):
        return None
    writer.set_metadata(changed)
    return changed
