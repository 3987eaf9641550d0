"""Ids: checking those that callers give, and making them from the paths of files."""

import os
from collections.abc import Iterable
from itertools import count

from cbir_faiss.errors import InputError, quoted
from cbir_faiss.images.walk import Found
from cbir_faiss.models import Id, as_id

LONGEST_ID = 1024


def new_id(value: Id) -> str:
    """Return the id under which an image may be added, or raise InputError."""
    id = as_id(value)
    if not 0 < len(id) <= LONGEST_ID or any(char < " " or "\ud800" <= char <= "\udfff" for char in id):
        raise InputError(f"an id is text of 1 to {LONGEST_ID} characters, with no control codes, not {quoted(id)}.")
    return id


def path_id(prefix: str, path: str) -> str:
    r"""Return the id for a path below a folder. A byte that isn't UTF-8 becomes an escape, such as \xe9."""
    name = path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
    return f"{prefix}/{name}" if prefix else name


def files_by_id(prefix: str, files: Iterable[Found]) -> dict[str, Found]:
    """Give each file an id of its own. If another name spells out the same escapes, a number is appended."""
    by_id: dict[str, Found] = {}
    for file in files:
        id = path_id(prefix, file.path)
        if id in by_id:
            id = next(numbered for number in count(2) if (numbered := f"{id}~{number}") not in by_id)
        by_id[id] = file
    return by_id
