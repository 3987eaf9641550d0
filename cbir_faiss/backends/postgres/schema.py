"""The tables of a published index. An image's slot is its checksum, so a changed image gets a new one."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from psycopg import sql

from cbir_faiss.ann.projection import Projection
from cbir_faiss.backends import filters
from cbir_faiss.backends.header import Header, fresh_name
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.cache import Cache
from cbir_faiss.errors import StorageError
from cbir_faiss.vectors.arrays import Floats
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.rows import RowFormat

FORMAT = 1
STATE = "cbir_state"
BY_SLOT = ("images", "points", "thumbnails", *filters.TABLES)

TABLES = f"""
CREATE TABLE {STATE} (format integer NOT NULL, version text NOT NULL, body text NOT NULL,
    projection bytea, budget bigint NOT NULL);
CREATE TABLE images (slot bigint PRIMARY KEY, id text COLLATE "C" NOT NULL UNIQUE, width integer NOT NULL,
    height integer NOT NULL, metadata text NOT NULL, words bytea NOT NULL) WITH (toast_tuple_target = 8160);
ALTER TABLE images ALTER words SET STORAGE EXTERNAL;
CREATE TABLE points (slot bigint PRIMARY KEY, point vector NOT NULL) WITH (toast_tuple_target = 8160);
CREATE TABLE thumbnails (slot bigint PRIMARY KEY, jpeg bytea NOT NULL);
"""
ATTRIBUTES = """
CREATE TABLE {table} (key text COLLATE "C", value {kind}, slot bigint, PRIMARY KEY (key, value, slot));
CREATE INDEX ON {table} (slot);
"""


@dataclass
class SnapshotCache:
    """What all snapshots of one publication share."""

    commit: str
    header: Header
    row_format: RowFormat
    projection: Projection | None
    budget: int
    memo: dict[object, Any] = field(default_factory=dict)
    selections: Cache[str, dict[Any, Any]] = field(default_factory=lambda: Cache(16))


def exists(connection: Connection, address: Address) -> bool:
    found = connection.execute(
        "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = %s", [address.schema, STATE]
    )
    return found.fetchone() is not None


def create(connection: Connection, address: Address) -> None:
    if connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = %s", [address.schema]).fetchone():
        raise StorageError(f"{address} holds other tables. Add ?schema=NAME to the URL to use a new schema.")
    # Before the schema exists, so that the extension goes where every other schema can find it.
    connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    connection.execute(sql.SQL("CREATE SCHEMA IF NOT EXISTS {}").format(sql.Identifier(address.schema)))
    connection.execute(TABLES)
    for table in filters.TABLES:
        kind = "double precision" if table == "numbers" else 'text COLLATE "C"'
        connection.execute(ATTRIBUTES.format(table=table, kind=kind))


def read(connection: Connection, address: Address) -> SnapshotCache | None:
    record = connection.execute(f"SELECT * FROM {STATE}", binary=True).fetchone()
    if record is None:
        return None
    found, commit, body, arrays, budget = record[:5]
    if found > FORMAT:
        raise StorageError(f"{address} has format {found}, which is newer than this release. Upgrade cbir-faiss.")
    header = Header.model_validate_json(body)
    row_format = RowFormat(header.specs)
    projection = arrays and Projection(reduced_columns(row_format), dict(np.load(io.BytesIO(arrays))))
    return SnapshotCache(commit, header, row_format, projection, budget)


def reduced_columns(row_format: RowFormat) -> list[Column]:
    return [column for column in row_format.columns.values() if column.index_kind == "fast-scan"]


def write(connection: Connection, header: Header, projection: Projection | None, budget: int) -> None:
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **(projection.arrays if projection else {}))
    body = header.model_dump_json(include=set(Header.model_fields))
    connection.execute(f"DELETE FROM {STATE}")
    connection.execute(
        f"INSERT INTO {STATE} VALUES (%s, %s, %s, %s, %s)",
        [FORMAT, fresh_name(), body, projection and arrays.getvalue(), budget],
    )


def as_vector(values: Floats) -> bytes:
    """Return pgvector's binary form: a length, a spare field, and big-endian floats."""
    return len(values).to_bytes(2) + bytes(2) + values.astype(">f4").tobytes()
