"""`where`, in SQL that SQLite and PostgreSQL both run.

Every metadata value is a row (key, value, slot) in `words`, as text. If it reads as a number it is in
`numbers` too, and if it only might be one, such as "1,234", in `unclear`. `gaps` has a row for each
descriptor that an image lacks.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import JsonValue

from cbir_faiss.backends.interface import Record
from cbir_faiss.backends.sql import SqlSnapshot
from cbir_faiss.errors import InputError
from cbir_faiss.models import Condition, Range, Where

TABLES = ("words", "numbers", "unclear", "gaps")
OPERATORS = {"gte": ">=", "gt": ">", "lte": "<=", "lt": "<"}
LONGEST_WORD = 500  # longer text is matched by its start and a hash, to fit a database index

POINT_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
COMMA_NUMBER = re.compile(r"[+-]?(\d+,(\d{1,2}|\d{4,})|0,\d+)", re.ASCII)  # but 1,234 may be a thousand


class Attribute(NamedTuple):
    table: str
    key: str
    value: str | float


class Select(NamedTuple):
    """SQL, with ? for each value."""

    sql: str
    values: list[object]


class Test(NamedTuple):
    """An image passes if any of the selects finds it, or with `negated` if none does."""

    negated: bool
    selects: list[Select]


def as_sql(tests: Iterable[Test]) -> Select:
    """Return one condition on `slot` that holds where all the tests pass."""
    conditions, values = ["true"], []
    for negated, selects in tests:
        found = f"slot IN ({' UNION ALL '.join(select.sql for select in selects)})" if selects else "false"
        conditions.append(f"NOT {found}" if negated else found)
        values += [value for select in selects for value in select.values]
    return Select(" AND ".join(conditions), values)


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
    text = _text(value)
    yield Attribute("words", key, _word(text))
    if key == "folder":  # an image is in every folder above it too
        yield from (Attribute("words", key, _word(text[: at.start()])) for at in re.finditer("(?<=.)/", text))
        return
    text = text.strip()
    if isinstance(value, float) or POINT_NUMBER.fullmatch(text) or COMMA_NUMBER.fullmatch(text):
        yield Attribute("numbers", key, float(text.replace(",", ".")))
    elif re.search(r"\d", text):
        yield Attribute("unclear", key, text[:40])


def _text(value: bool | int | float | str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _word(text: str) -> str:
    if len(text) <= LONGEST_WORD:
        return text
    from hashlib import sha256

    return text[:LONGEST_WORD] + sha256(text.encode()).hexdigest()


def compile_tests(snapshot: SqlSnapshot, where: Where, gaps: Iterable[str]) -> tuple[list[Test], tuple[str, ...]]:
    """Return the tests that an image must pass to meet `where` and lack none of `gaps`, and notes for the caller."""
    tests = [Test(False, _matching(key, condition)) for key, condition in where.items()]
    tests += [Test(True, [Select("SELECT slot FROM gaps WHERE key = ?", [name])]) for name in gaps]
    return tests, _check(snapshot, where)


def _matching(key: str, condition: Condition) -> list[Select]:
    """Return the slots that meet one condition. Text matches text, and a number any spelling of it."""
    if isinstance(condition, Range):
        bounds = condition.model_dump(exclude_none=True)
        tests = "".join(f" AND value {OPERATORS[name]} ?" for name in bounds)
        return [Select(f"SELECT slot FROM numbers WHERE key = ?{tests}", [key, *bounds.values()])]
    wanted: dict[str, list[object]] = {"words": [], "numbers": []}
    for value in condition if isinstance(condition, list) else [condition]:
        if key == "folder":
            wanted["words"].append(_word(_text(value).rstrip("/")))
        elif isinstance(value, bool):
            wanted["words"] += [_text(value), _text(value).upper(), _text(value).title()]
        elif isinstance(value, str) or abs(value) >= 2**53:  # floats can't tell such integers apart
            wanted["words"].append(_word(_text(value)))
        else:
            wanted["numbers"].append(float(value))
    select = "SELECT slot FROM {} WHERE key = ? AND value IN ?"
    return [Select(select.format(table), [key, values]) for table, values in wanted.items() if values]


def _check(snapshot: SqlSnapshot, where: Where) -> tuple[str, ...]:
    """Refuse a range that would silently miss images, and return a note for each key that no image has."""
    notes = []
    for key, condition in where.items():
        if not list(snapshot.run("SELECT 1 FROM words WHERE key = ? LIMIT 1", [key])):
            notes.append(f'no image has the metadata key "{key}".')
        elif isinstance(condition, Range):
            for (value,) in snapshot.run("SELECT value FROM unclear WHERE key = ? LIMIT 1", [key]):
                raise InputError(
                    f'can\'t filter "{key}" by range: its value "{value}" isn\'t a plain number such as 1234.5.'
                )
    return tuple(notes)
