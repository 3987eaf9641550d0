"""Reading rows with ids from CSV and JSON files, as spreadsheets and other programs save them."""

import ast
import csv
import io
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from cbir_faiss.errors import InputError, quoted
from cbir_faiss.models import Metadata
from cbir_faiss.text import composed

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SEPARATORS = ",;\t|"
LIST_SEPARATORS = "|;,\n"
TITLE_ROWS = 20  # that may stand above the header
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Row(NamedTuple):
    """One row of a file."""

    place: str
    """Such as "row 4" or "line 4"."""
    id: str
    values: Metadata
    """By column. An empty cell is None."""
    fault: str | None = None
    """What is wrong with the row, as the rest of a sentence that starts with `place`."""


def read_rows(path: str | os.PathLike[str], lists: Sequence[str] = (), required: Sequence[str] = ()) -> list[Row]:
    """Return a file's rows, leaving out blank ones and exact repeats.

    Args:
        path: CSV, or by its extension JSON Lines or a JSON array.
        lists: Columns whose cells each hold several values.
        required: Columns that every row needs besides `id`. Like `id`, they may be in any letter case.

    Raises:
        InputError: The file as a whole can't be read. A single bad row is returned with its `fault`.
    """
    path, keys = Path(path), ["id", *required]
    try:
        if not (text := _text(path.read_bytes())).strip():
            raise InputError("the file is empty")
        parsed = _json_rows(text, keys) if path.suffix.lower() in JSON_SUFFIXES else _csv_rows(text, keys)
        rows = list(_without_repeats(_with_id(row, keys) for row in parsed))
        for column in dict.fromkeys([lists] if isinstance(lists, str) else lists):
            _split_cells(rows, column)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error
    return rows


def _text(content: bytes) -> str:
    if content.startswith(WORKBOOK_SIGNATURES):
        raise InputError('this is a workbook or an archive, not text. Save it as "CSV UTF-8"')
    try:
        return content.decode(json.detect_encoding(content))  # UTF-8 or UTF-16, with or without a byte order mark
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'line {line} is not UTF-8, and another encoding could only be guessed. Save it as "CSV UTF-8"'
        ) from error


def _column(name: str, keys: Sequence[str]) -> str:
    """Return a column's name, in lower case if it is one of `keys`."""
    key = name.strip().lower()
    return key if key in keys else name


def _with_id(row: Row, keys: Sequence[str]) -> Row:
    """Move the id out of the row's values, and note the first of `keys` that the row lacks."""
    absent = [key for key in keys if row.values.get(key) in (None, "")]
    id = row.values.pop("id", None)
    if isinstance(id, float) and id.is_integer() and abs(id) < 2**53:  # pandas writes whole numbers so
        id = int(id)
    if not row.fault and absent:
        row = row._replace(fault=f"has no {absent[0]}")
    if not row.fault and (isinstance(id, bool) or not isinstance(id, str | int)):
        row = row._replace(fault="has an id that is neither text nor a whole number")
    return row._replace(id="" if id is None else str(id))


def _without_repeats(rows: Iterator[Row]) -> Iterator[Row]:
    first: dict[str, Row] = {}
    for row in rows:
        earlier = row if row.fault else first.setdefault(composed(row.id), row)
        if earlier is row:
            yield row
        elif earlier.values != row.values:
            yield row._replace(fault=f"repeats the id {quoted(row.id)} of {earlier.place}, with other values")


def _split_cells(rows: list[Row], column: str) -> None:
    """Turn a column's text into lists. One separator holds for the whole column, so the others stay text."""
    names = {name for row in rows for name in row.values}
    if column not in names:
        column = next((name for name in sorted(names) if name.casefold() == column.casefold()), column)
    if rows and column not in names:
        raise InputError(f"there is no column {quoted(column)} to read as a list")
    cells = [(row.values, cell) for row in rows if isinstance(cell := row.values.get(column), str)]
    separator = next((each for each in LIST_SEPARATORS if any(each in cell for _, cell in cells)), ",")
    for values, cell in cells:
        values[column] = _as_list(cell, separator) or None


def _as_list(cell: str, separator: str) -> list[JsonValue]:
    if cell.startswith("["):  # as JSON or pandas writes a list
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(ast.literal_eval(cell))
    return [item for part in cell.split(separator) if (item := part.strip())]


# CSV


def _csv_rows(text: str, keys: Sequence[str]) -> Iterator[Row]:
    header, lines = _find_header(text)
    names = [_column(name, keys) for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"two columns are headed {quoted(repeated[0])}")
    if absent := [key for key in keys if key not in names]:
        raise InputError(f'no column is headed "{absent[0]}". The header is {quoted(",".join(header))}')
    for number, cells in lines:
        if any(cells) and cells != header:
            values: Metadata = {name: cell or None for name, cell in zip(names, cells, strict=False) if name}
            fault = "has more cells than the header" if any(cells[len(names) :]) else None
            yield Row(f"row {number}", "", values, fault)


def _find_header(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Return the header, and the numbered lines below it."""
    # The separator is the one that sets "id" apart. Guessing it from the cells instead would
    # mistake decimal commas for separators, and apostrophes for quotes.
    candidates = []
    for separator in SEPARATORS:
        lines = _csv_lines(text, separator)
        with suppress(InputError, StopIteration):  # under the wrong separator, quotes are out of place
            header = next(cells for _, cells in islice(lines, TITLE_ROWS) if "id" in map(str.lower, cells))
            candidates.append((header, lines))
    if not candidates:
        raise InputError(f'no column is headed "id". The file starts with {quoted(text[:60])}')
    return max(candidates, key=lambda candidate: len(candidate[0]))


def _csv_lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from enumerate(([cell.strip() for cell in cells] for cells in reader), 1)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not valid CSV ({error})") from error


# JSON


def _json_rows(text: str, keys: Sequence[str]) -> Iterator[Row]:
    with suppress(ValueError, RecursionError):  # JSON Lines is not one JSON value, and is read below
        if isinstance(items := json.loads(text), list):
            yield from (_json_row(f"item {number}", item, keys) for number, item in enumerate(items, 1))
            return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                yield _json_row(f"line {number}", json.loads(line), keys)
            except (ValueError, RecursionError) as error:
                yield Row(f"line {number}", "", {}, f"is not JSON, one object a line ({error})")


def _json_row(place: str, item: object, keys: Sequence[str]) -> Row:
    if not isinstance(item, dict):
        return Row(place, "", {}, "is not a JSON object")
    values = {_column(name, keys): value for name, value in item.items()}
    return Row(place, "", values, None if len(values) == len(item) else "has one name in two letter cases")
