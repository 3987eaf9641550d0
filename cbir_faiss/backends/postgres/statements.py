"""Running SQL, and turning the filters that both back ends share into PostgreSQL's conditions."""

from collections.abc import Iterable, Sequence
from typing import Any

import psycopg

from cbir_faiss.backends.attributes import TABLES
from cbir_faiss.backends.filters import Select, Test
from cbir_faiss.backends.postgres.connection import Connection
from cbir_faiss.backends.postgres.values import as_attribute

# Each table's name then stands for one image's attributes. OFFSET 0 makes the server look those up by slot.
OWN_ATTRIBUTES = "WITH " + ", ".join(
    f"{table} AS (SELECT * FROM {table} WHERE slot = image.slot OFFSET 0)" for table in TABLES
)


def execute(connection: Connection, statement: str, values: Sequence[object] = ()) -> psycopg.Cursor[tuple[Any, ...]]:
    # Never prepared, as the best plan depends on the values.
    return connection.execute(statement, values, binary=True, prepare=False)


def copy(connection: Connection, table: str, types: list[str], rows: Iterable[Sequence[object]]) -> None:
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copying:
        copying.set_types(types)
        for row in rows:
            copying.write_row(row)


def translate(statement: str, values: Sequence[object]) -> Select:
    """Return a statement of `SqlSnapshot.run` as psycopg takes it. A list is one parameter, however long."""
    statement = statement.replace("%", "%%").replace("IN ?", "= ANY(?)")
    return Select(statement.replace("?", "%s"), list(map(as_attribute, values)))


def joined_condition(tests: Iterable[Test]) -> Select:
    """Return a condition on `image.slot` that the server may run as joins. It suits listing all that pass."""
    return _condition(tests, "SELECT FROM ({}) AS found WHERE found.slot = image.slot")


def passing_slots(tests: Sequence[Test]) -> Select:
    """Return a SELECT of the slots that pass, perhaps with repeats. It reads `images` only if it has to."""
    first = next((test for test in tests if test.selects and not test.negated), None)
    source = _union(first.selects) if first else Select("SELECT slot FROM images", [])
    source, others = translate(*source), joined_condition(test for test in tests if test is not first)
    return Select(f"SELECT slot FROM ({source.sql}) AS image WHERE {others.sql}", source.values + others.values)


def per_image_condition(tests: Iterable[Test]) -> Select:
    """Return a condition on `image.slot` that costs the same for each image tested, however many others pass."""
    return _condition(tests, OWN_ATTRIBUTES + " {}")


def _condition(tests: Iterable[Test], template: str) -> Select:
    conditions, values = ["true"], []
    for negated, selects in tests:
        union = _union(selects)
        found = f"EXISTS ({template.format(union.sql)})" if selects else "false"
        conditions.append(f"NOT {found}" if negated else found)
        values += union.values
    return translate(" AND ".join(conditions), values)


def _union(selects: list[Select]) -> Select:
    values = [value for select in selects for value in select.values]
    return Select(" UNION ALL ".join(select.sql for select in selects), values)
