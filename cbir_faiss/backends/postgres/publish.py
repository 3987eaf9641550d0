"""Copying an index to the database in one transaction, so that readers see all of a change or none."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import psycopg

from cbir_faiss.ann.projection import Projection, training_sample
from cbir_faiss.backends import filters
from cbir_faiss.backends.interface import Record, Source
from cbir_faiss.backends.postgres import schema
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.errors import ImageError
from cbir_faiss.vectors.arrays import Slots, batches

BATCH = 1024
RETRAIN_CHANGE = 0.5  # of the images there were at training


class Publication(NamedTuple):
    total: int
    copied: int
    removed: int
    """A changed image counts as one removed and one copied."""


def publish(snapshot: Source, url: str, thumbnails: bool) -> Publication:
    address = Address(url)
    try:
        with address.connect() as connection, connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('cbir-faiss'))")
            if not schema.exists(connection, address):
                schema.create(connection, address)
            return _copy_changes(snapshot, connection, schema.read(connection, address), thumbnails)
    except psycopg.Error as error:
        raise address.failure(error) from None


def _copy_changes(
    snapshot: Source, connection: Connection, earlier: schema.SnapshotCache | None, thumbnails: bool
) -> Publication:
    slots, checksums = np.fromiter(snapshot.checksums(), np.dtype((np.int64, 2))).T
    there = np.fromiter((slot for (slot,) in connection.cursor().stream("SELECT slot FROM images")), np.int64)
    if earlier and list(earlier.header.specs.items()) != list(snapshot.row_format.specs.items()):
        earlier = None
    gone = np.setdiff1d(there, checksums) if earlier else there
    new = ~np.isin(checksums, there) if earlier else np.ones(len(slots), bool)
    for some in batches(gone, 16 * BATCH):
        for table in schema.BY_SLOT:
            connection.execute(f"DELETE FROM {table} WHERE slot = ANY(%s)", [some.tolist()])
    for some in batches(new.nonzero()[0], BATCH):
        _copy_images(snapshot, connection, slots[some], checksums[some].tolist())
    if thumbnails:
        _copy_thumbnails(snapshot, connection)

    # `budget` is how many more images may come before the projection no longer fits them.
    projection, budget = (earlier.projection, earlier.budget - int(new.sum())) if earlier else (None, -1)
    if budget < 0 and len(slots) and (reduced := schema.reduced_columns(snapshot.row_format)):
        projection = Projection.train(reduced, snapshot.read(training_sample(slots)))
        budget, new[:] = int(RETRAIN_CHANGE * len(slots)), True
        connection.execute("DELETE FROM points")
    for some in batches(new.nonzero()[0], BATCH) if projection else ():
        assert projection
        points = map(schema.as_vector, projection.with_norms(snapshot.read(slots[some])))
        _copy(connection, "points", ["int8", "bytea"], zip(checksums[some].tolist(), points, strict=True))
    schema.write(connection, snapshot.header, projection, budget)
    if new.sum() > 0.1 * len(slots):
        connection.execute(f"ANALYZE {', '.join(schema.BY_SLOT)}")
    return Publication(len(slots), len(slots) - len(there) + len(gone), len(gone))


def _copy_images(snapshot: Source, connection: Connection, slots: Slots, checksums: list[int]) -> None:
    records: list[Record] = snapshot.records(slots)
    images = zip(checksums, records, snapshot.read(slots), strict=True)
    types = ["int8", "text", "int4", "int4", "text", "bytea"]
    _copy(connection, "images", types, ((slot, *record, row.tobytes()) for slot, record, row in images))
    held = {name: snapshot.select(None, [name]).holds(slots) for name in snapshot.missing}
    tables: dict[str, list[tuple[Any, ...]]] = {table: [] for table in filters.TABLES}
    for position, (slot, record) in enumerate(zip(checksums, records, strict=True)):
        for table, key, value in filters.attributes(record, [name for name in held if not held[name][position]]):
            tables[table].append((key, value, slot))
    for table, rows in tables.items():
        _copy(connection, table, ["text", "float8" if table == "numbers" else "text", "int8"], rows)


def _copy_thumbnails(snapshot: Source, connection: Connection) -> None:
    def made(wanted: list[tuple[Any, ...]]) -> Iterator[tuple[int, bytes]]:
        for slot, id in wanted:
            with suppress(ImageError):  # its file is away: the next publish tries again
                yield slot, snapshot.thumbnail(id)

    select = "SELECT slot, id FROM images LEFT JOIN thumbnails USING (slot) WHERE thumbnails.slot IS NULL"
    with connection.cursor("lacking") as lacking:
        lacking.execute(select)
        while wanted := lacking.fetchmany(BATCH):
            _copy(connection, "thumbnails", ["int8", "bytea"], made(wanted))


def _copy(connection: Connection, table: str, types: list[str], rows: Iterable[Sequence[Any]]) -> None:
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(types)
        for row in rows:
            copy.write_row(row)
