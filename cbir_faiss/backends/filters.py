"""`where`, as SQL on the attribute tables that SQLite and PostgreSQL both run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from cbir_faiss.backends.attributes import COMMA_NUMBER, as_text, as_word
from cbir_faiss.backends.header import Header
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.models import ISO_DATE, Condition, Scalar, Values, Where
from cbir_faiss.text import spellings

OPERATORS = {"gte": ">=", "gt": ">", "lte": "<=", "lt": "<"}
LONGEST_LIST = 10_000  # values in one statement, well within SQLite's limit
DATE_PATTERN = "____-__-__%"
COMPARISON = re.compile(r"\s*(=?[<>]|[!=]?=).*|.*(\d\s*\.\.|\.\.\s*[+-]?\d).*", re.DOTALL)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}", re.ASCII)


class Tables(Protocol):
    """One commit's attribute tables."""

    header: Header
    memo: dict[object, Any]

    def run(self, statement: str, values: Sequence[object] = ()) -> Iterable[tuple[Any, ...]]: ...


class Select(NamedTuple):
    """SQL, with ? for each value."""

    sql: str
    values: list[object]


class Test(NamedTuple):
    """An image passes if any of the selects finds it, or with `negated` if none does."""

    negated: bool
    selects: list[Select]


def compile_tests(tables: Tables, where: Where, gaps: Iterable[str]) -> tuple[list[Test], tuple[str, ...]]:
    """Return the tests that an image must pass to meet `where` and lack none of `gaps`, and notes for the caller.

    Raises:
        InputError: A condition would silently miss images that it was meant to pass.
    """
    tests, notes = list[Test](), list[str]()
    for name, condition in where.items():
        key = Key(tables, name)
        tests += key.tests(condition)
        if not key.stored:
            notes.append(f"no image has the metadata key {quoted(name)}.")
    for name in gaps:
        tests.append(Test(True, [Select("SELECT slot FROM gaps WHERE key = ?", [name])]))
        lacking, total = tables.header.missing[name], tables.header.total
        notes.append(f'left out {lacking:,} of the {total:,} images, as they have no "{name}" vector.')
    return tests, tuple(notes)


def as_sql(tests: Iterable[Test]) -> Select:
    """Return one condition on `slot` that holds where all the tests pass."""
    conditions, values = ["true"], []
    for negated, selects in tests:
        found = f"slot IN ({' UNION ALL '.join(select.sql for select in selects)})" if selects else "false"
        conditions.append(f"NOT {found}" if negated else found)
        values += [value for select in selects for value in select.values]
    return Select(" AND ".join(conditions), values)


class Key:
    """One metadata key, in every spelling that images have it in."""

    def __init__(self, tables: Tables, name: str) -> None:
        self._tables, self._name = tables, name
        known = "SELECT 1 FROM words WHERE key = ? LIMIT 1"
        self.stored = [each for each in spellings(name) if list(tables.run(known, [each]))]

    def tests(self, condition: Condition) -> Iterator[Test]:
        if not isinstance(condition, dict):
            yield Test(False, self._equal(condition))
            return
        if "not" in condition:
            yield Test(True, self._equal(condition["not"]))
        if "exists" in condition:
            yield Test(not condition["exists"], self._selects("words"))
        if not condition or condition.keys() & OPERATORS:
            bounds = {name: bound for name, bound in condition.items() if name in OPERATORS and bound is not None}
            yield Test(False, self._within(bounds))

    def _equal(self, wanted: Values) -> list[Select]:
        """Text matches the same text, a number any spelling of it, and a day any time in it."""
        words: list[str] = []
        numbers: list[float] = []
        days: list[str] = []
        for value in wanted if isinstance(wanted, list) else [wanted]:
            words += self._words(value)
            if isinstance(value, str):
                self._check_not_comparison(value)
                days += [value] * (len(value) == 10 and bool(ISO_DATE.fullmatch(value)))
            elif not isinstance(value, bool) and abs(value) < 2**53:
                numbers.append(float(value))
        if numbers:
            self._check_one_decimal_mark()
        lists: list[tuple[str, str, Sequence[object]]] = [
            ("words", "value", words),
            ("numbers", "value", numbers),
            ("unclear", "substr(value, 1, 11)", [day + separator for day in days for separator in "T "]),
        ]
        return [
            select
            for table, column, values in lists
            for start in range(0, len(values), LONGEST_LIST)
            for select in self._selects(table, f" AND {column} IN ?", values[start : start + LONGEST_LIST])
        ]

    def _words(self, value: Scalar) -> list[str]:
        text = as_text(value)
        if self._name == "folder":
            text = text.rstrip("/")
        elif text.lower() in ("true", "false"):
            return [text.lower(), text.upper(), text.title()]
        elif not isinstance(value, str) and abs(value) < 2**53:  # floats can't tell larger integers apart
            return []
        return [as_word(each) for each in spellings(text)]

    def _within(self, bounds: dict[str, object]) -> list[Select]:
        dates = {name: bound for name, bound in bounds.items() if isinstance(bound, str)}
        if not dates:
            for value in self.values("unclear", " LIMIT 1"):
                remedy = "use a date such as 2024-06-01" if ISO_DATE.match(value) else "write it like 1234.5"
                raise self._refusal(f"its value {quoted(value)} isn't a plain number: {remedy}")
            self._check_one_decimal_mark()
            return self._selects("numbers", "".join(f" AND value {OPERATORS[n]} ?" for n in bounds), *bounds.values())
        if len(dates) < len(bounds):
            raise self._refusal("one bound is a date, and another is a number")
        others = self.values("unclear", " AND value NOT LIKE ? LIMIT 1", DATE_PATTERN)
        for value in others or self.values("numbers", " LIMIT 1"):
            raise self._refusal(f"its value {quoted(as_text(value))} isn't an ISO date such as 2024-06-01")
        # A value is padded or cut to the bound's length, so that "up to June 1" includes all of that day.
        full = "replace(value, ' ', 'T') || substr('0000-01-01T00:00:00.000000', length(value) + 1)"
        tests = "".join(f" AND substr({full}, 1, {len(bound)}) {OPERATORS[name]} ?" for name, bound in dates.items())
        first = max(dates.get("gte", ""), dates.get("gt", ""))[:10]
        last = min(dates.get("lte", "9"), dates.get("lt", "9"))[:10] + "~"
        return self._selects("unclear", f" AND value >= ? AND value < ?{tests}", first, last, *dates.values())

    def _check_not_comparison(self, text: str) -> None:
        """Refuse text such as "10..20" or "<5", unless it really is some image's value."""
        if (
            self.stored
            and COMPARISON.fullmatch(text)
            and not self.values("words", " AND value IN ?", self._words(text))
        ):
            raise InputError(
                f"{quoted(text)} is neither a value of {quoted(self._name)} nor a range that can be read. "
                'Write a range as KEY=5..12.5 on the command line, or as {"gte": 5, "lte": 12.5}.'
            )

    def _check_one_decimal_mark(self) -> None:
        """Refuse to compare numbers where "12,50" shows that "1.299" may mean more than a thousand."""
        memo, entry = self._tables.memo, ("doubtful numbers", *self.stored)
        if entry not in memo:
            like = " AND value LIKE ? GROUP BY value"
            comma = next(filter(COMMA_NUMBER.fullmatch, self.values("words", like, "%,%")), None)
            point = comma and next(filter(MAYBE_THOUSANDS.fullmatch, self.values("words", like, "%.___")), None)
            memo[entry] = comma, point
        comma, point = memo[entry]
        if point:
            raise self._refusal(f'"{comma}" has a decimal comma, so the point in "{point}" may mark thousands')

    def values(self, table: str, rest: str = "", *values: object) -> list[Any]:
        """Return the key's values in a table. `rest` goes on from the WHERE clause."""
        statement = f"SELECT value FROM {table} WHERE key = ?{rest}"
        return [value for key in self.stored for (value,) in self._tables.run(statement, [key, *values])]

    def _selects(self, table: str, rest: str = "", *values: object) -> list[Select]:
        return [Select(f"SELECT slot FROM {table} WHERE key = ?{rest}", [key, *values]) for key in self.stored]

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"can't compare the values of {quoted(self._name)}: {cause}.")
