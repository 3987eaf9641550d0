"""Python's values in the forms that PostgreSQL takes."""

from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

LONGEST_ATTRIBUTE = 1800  # bytes. An index entry holds about 2,700, and a key may take 800 of them.
SHOWN = 100  # characters of a text that is replaced by its hash


def is_storable(text: str) -> bool:
    """Return whether a text column can hold `text`: it can't hold a NUL or half of a surrogate pair."""
    return "\0" not in text and text.encode(errors="replace").decode() == text


def as_attribute(value: object) -> object:
    """Return a metadata key or value, or a list of them, as filters store and look for it.

    Text that PostgreSQL can't hold or index becomes its start and a hash, so it still equals only itself.
    """
    if isinstance(value, list):
        return list(map(as_attribute, value))
    if not isinstance(value, str) or (is_storable(value) and len(value.encode()) <= LONGEST_ATTRIBUTE):
        return value
    start = value[:SHOWN].encode(errors="replace").decode().replace("\0", "?")
    return f"{start}…{sha256(value.encode(errors='surrogatepass')).hexdigest()}"


def as_array(integers: NDArray[np.integer]) -> str:
    """Return an array literal. This is far faster than having psycopg adapt each number of a list."""
    return f"{{{str(integers.tolist())[1:-1]}}}"
