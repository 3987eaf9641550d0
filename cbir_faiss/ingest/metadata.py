"""Metadata from callers, spreadsheets and JSON Lines files."""

import csv
import io
import json
import os
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic_core import from_json

from cbir_faiss.errors import InputError
from cbir_faiss.models import Metadata

MetadataSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Metadata]

MAX_BYTES = 64 * 1024
LONGEST_KEY = 200
SEPARATORS = ",;\t|"
TITLE_ROWS = 20


def to_json(id: str, metadata: Mapping[str, Any]) -> str:
    """Return the text that the index stores."""
    if not isinstance(metadata, Mapping) or not all(isinstance(k, str) and len(k) <= LONGEST_KEY for k in metadata):
        raise InputError(f'the metadata of "{id}" must map names of up to {LONGEST_KEY} characters to values.')
    try:
        text = json.dumps(dict(metadata), ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
        if len(text.encode()) > MAX_BYTES:
            raise ValueError(f"it is past the limit of {MAX_BYTES:,} bytes")
        from_json(text)  # what hits will do with it
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f'the metadata of "{id}" can\'t be stored: {error}.') from error
    return text


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a JSON type")


def merge(id: str, given: str, row: Metadata) -> str:
    """Return stored metadata with a row's columns written over it. An empty cell clears its key."""
    return to_json(id, {key: value for key, value in (json.loads(given) | row).items() if value is not None})


def read_metadata(source: MetadataSource) -> dict[str, Metadata]:
    """Return rows by id."""
    if isinstance(source, Mapping):
        rows = dict(source)
    else:
        rows, path = {}, Path(source)
        is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
        try:
            content = path.read_bytes()
            text = content.decode(json.detect_encoding(content))  # UTF-8 or UTF-16, with or without a mark
            for place, id, row in _json_lines(text) if is_json else _table(text):
                if not id:
                    raise InputError(f"{place} has no id")
                if rows.setdefault(id, row) != row:
                    raise InputError(f'{place} repeats the id "{id}" with other values')
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(
                f'{path}: line {line} is not UTF-8, and a code page can only be guessed. Save it as "CSV UTF-8".'
            ) from error
        except InputError as error:
            raise InputError(f"{path}: {error}.") from error
    for id, row in rows.items():
        to_json(id, row)
    return rows


def _table(text: str) -> Iterator[tuple[str, str, Metadata]]:
    # The separator is the one that sets "id" apart in the header. Sniffing the cells instead
    # mistakes decimal commas for separators, and apostrophes for quotes.
    tables = (_rows(text, separator) for separator in SEPARATORS)
    headed = [(found, rows) for rows in tables if (found := _header(rows))]
    if not headed:
        raise InputError(f'no column is headed "id". The file starts with {text[:60]!r}')
    header, rows = max(headed, key=lambda each: len(each[0]))
    names = ["id" if name.lower() == "id" else name for name in header]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f'two columns are headed "{repeated[0]}"')
    for number, cells in rows:
        if any(cells[len(names) :]):
            raise InputError(f"row {number} has more cells than the header")
        if any(cells) and cells != header:
            row: Metadata = {name: cell or None for name, cell in zip(names, cells, strict=False) if name}
            yield f"row {number}", str(row.pop("id", None) or ""), row


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from enumerate(([cell.strip() for cell in row] for row in reader), 1)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not valid CSV ({error})") from error


def _header(rows: Iterator[tuple[int, list[str]]]) -> list[str] | None:
    """Take rows up to the header, passing over a title."""
    with suppress(InputError):  # under the wrong separator, quotes are out of place
        return next((row for _, row in islice(rows, TITLE_ROWS) if "id" in map(str.lower, row)), None)
    return None


def _json_lines(text: str) -> Iterator[tuple[str, str, Metadata]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {number} is not JSON, one object a line ({error})") from error
        keys = [key for key in row if key.strip().lower() == "id"] if isinstance(row, dict) else []
        if len(keys) != 1:
            raise InputError(f'line {number} must be an object with one "id"')
        id = row.pop(keys[0])
        yield f"line {number}", "" if id is None else str(id), row


def match(rows: Mapping[str, Metadata], ids: Collection[str], prefix: str) -> tuple[dict[str, Metadata], list[str]]:
    """Return the rows by the ids that they name, and the names that match no image.

    A name may leave out the prefix, use backslashes, or compose its accents as another system does.
    """
    loose: dict[str, str] = {}
    matched: dict[str, Metadata] = {}
    unmatched = []
    for name, row in rows.items():
        names = [f"{prefix}/{name}", name] if prefix else [name]
        id = next((each for each in names if each in ids), None)
        if id is None:
            loose = loose or {_loosely(each): each for each in ids}
            id = next((loose[each] for each in map(_loosely, names) if each in loose), None)
        if id is None:
            unmatched.append(name)
        elif matched.setdefault(id, row) != row:
            raise InputError(f'two rows of the metadata give other values for "{id}".')
    return matched, unmatched


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").replace("/./", "/")
