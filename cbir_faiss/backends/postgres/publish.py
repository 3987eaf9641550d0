"""Copying an index to the database in one transaction, so that readers see all of a change or none."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import psycopg

from cbir_faiss.ann.groups import choose_groups
from cbir_faiss.ann.partition import Partition
from cbir_faiss.backends.attributes import TABLES, attributes
from cbir_faiss.backends.header import Header
from cbir_faiss.backends.interface import Source
from cbir_faiss.backends.postgres import lists, schema, state
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.backends.postgres.statements import copy
from cbir_faiss.backends.postgres.values import as_array, as_attribute
from cbir_faiss.backends.publication import Publication
from cbir_faiss.errors import ImageError, InputError, StorageError, quoted
from cbir_faiss.vectors.arrays import Rows, Slots, batches
from cbir_faiss.vectors.rows import RowFormat

BATCH = 1024
# The share of the images that may be copied before retraining. Later ones may not suit the centroids.
RETRAIN_CHANGE = 0.25
PER_IMAGE = ("images", *TABLES)


def publish(source: Source, url: str, thumbnails: bool) -> Publication:
    """Make the copy at `url` equal to `source`, or raise a CbirError and leave it as it was."""
    address = Address(url)
    try:
        with address.connect(writable=True) as connection:
            # A publisher that has waited for the lock must see what the one before it wrote.
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(hashtext('cbir-faiss'))")
                earlier = _prepare_tables(connection, address)
                return _Publisher(source, connection).copy_changes(earlier, thumbnails)
    except psycopg.Error as error:
        raise address.failure(error) from None
    except OSError as error:
        raise StorageError(f"can't publish to {address}: {error}. Nothing was changed.") from None


def _prepare_tables(connection: Connection, address: Address) -> state.SnapshotCache | None:
    """Make or upgrade the tables. Return the last publication, if it has today's format."""
    schema.prepare(connection, address)
    if not schema.exists(connection, address):
        schema.create(connection, address)
        return None
    earlier = state.read(connection, address)
    if earlier.format < schema.FORMAT:
        schema.upgrade(connection, earlier.format)
        return None
    return earlier


class _Publisher:
    """One run of `publish`. Images are given by their positions in the source's order of slots."""

    def __init__(self, source: Source, connection: Connection) -> None:
        self._source, self._connection = source, connection
        self._local_slots, self._published_slots = np.fromiter(source.checksums(), np.dtype((np.int64, 2))).T
        # Keypoints are left out: they are large, and `match` needs the index's folder anyway.
        self._columns = [column for column in source.row_format.columns.values() if column.ranks]
        if not self._columns:
            raise InputError("this index has only keypoints, and a published copy can't serve match.")
        specs = {column.name: source.row_format.specs[column.name] for column in self._columns}
        missing = {name: count for name, count in source.missing.items() if name in specs}
        self._header = Header(specs=specs, presets=source.header.presets, total=source.total, missing=missing)
        self._row_format = RowFormat(specs)

    def copy_changes(self, earlier: state.SnapshotCache | None, thumbnails: bool) -> Publication:
        """Copy what differs from `earlier`, or everything if there is none or its descriptors differ."""
        if earlier and list(earlier.header.specs.items()) != list(self._header.specs.items()):
            earlier = None
        everything = np.arange(len(self._published_slots))
        streamed = self._connection.cursor().stream("SELECT slot FROM images")
        there = np.fromiter((slot for (slot,) in streamed), np.int64)
        vanished = np.setdiff1d(there, self._published_slots)
        removed = vanished if earlier else there
        copied = everything[~np.isin(self._published_slots, there)] if earlier else everything

        self._delete(PER_IMAGE, removed)
        self._delete(["thumbnails"], vanished)
        for some in batches(copied, BATCH):
            self._copy_images(some)
        if thumbnails:
            self._copy_thumbnails()
        if earlier and len(copied) <= earlier.budget:
            partitions = [earlier.partition(part) for part in range(len(earlier.groups))]
            self._change_lists(partitions, removed, copied)
            state.write(self._connection, self._header, partitions, earlier.budget - len(copied))
        else:
            partitions = self._train()
            self._connection.execute("DELETE FROM ivf_lists")
            self._change_lists(partitions, removed[:0], everything)
            state.write(self._connection, self._header, partitions, int(RETRAIN_CHANGE * len(everything)))
            # The planner would otherwise go without statistics until autovacuum's next visit.
            self._connection.execute(f"ANALYZE ivf_lists, {', '.join(PER_IMAGE)}")
        return Publication(len(everything), len(copied), len(removed))

    def _rows(self, positions: Slots) -> Rows:
        """Return the images' rows, with the published columns only."""
        slots = self._local_slots[positions]
        return np.hstack([self._source.read(slots, column.start, column.stop) for column in self._columns])

    def _delete(self, tables: Iterable[str], slots: Slots) -> None:
        for table in tables:
            for some in batches(slots, 16 * BATCH):
                self._connection.execute(f"DELETE FROM {table} WHERE slot = ANY(%s::bigint[])", [as_array(some)])

    def _copy_images(self, positions: Slots) -> None:
        """Copy the images' records and rows, and the attributes by which filters find them."""
        local, slots = self._local_slots[positions], self._published_slots[positions].tolist()
        records = self._source.records(local)
        images = zip(slots, records, self._rows(positions), strict=True)
        try:
            types = ["int8", "text", "int4", "int4", "text", "bytea"]
            copy(self._connection, "images", types, ((slot, *record, row.tobytes()) for slot, record, row in images))
        except psycopg.errors.ProgramLimitExceeded:
            longest = max((record.id for record in records), key=lambda id: len(id.encode()))
            raise InputError(
                f"can't publish {quoted(longest)}: its id takes {len(longest.encode()):,} bytes, and PostgreSQL "
                "indexes about 2,700 at most. Give the image a shorter id, or remove it."
            ) from None

        held = {name: self._source.select(None, [name]).holds(local) for name in self._header.missing}
        tables: dict[str, list[tuple[object, object, int]]] = {table: [] for table in TABLES}
        for position, (slot, record) in enumerate(zip(slots, records, strict=True)):
            gaps = [name for name in held if not held[name][position]]
            for table, key, value in attributes(record, gaps):
                tables[table].append((as_attribute(key), as_attribute(value), slot))
        for table, rows in tables.items():
            copy(self._connection, table, ["text", "float8" if table == "numbers" else "text", "int8"], rows)

    def _copy_thumbnails(self) -> None:
        """Copy a thumbnail of every published image that has none."""

        def thumbnails(wanted: list[tuple[int, str]]) -> Iterator[tuple[int, bytes]]:
            for slot, id in wanted:
                with suppress(ImageError):  # its file can't be read now, so the next publish tries again
                    yield slot, self._source.thumbnail(id)

        with self._connection.cursor("lacking") as lacking:
            lacking.execute("SELECT slot, id FROM images LEFT JOIN thumbnails USING (slot) WHERE jpeg IS NULL")
            while wanted := lacking.fetchmany(BATCH):
                copy(self._connection, "thumbnails", ["int8", "bytea"], thumbnails(wanted))

    def _train(self) -> list[Partition]:
        """Return a partition for each group of descriptors that a folder would give a fast-scan index."""
        total = len(self._local_slots)
        groups = [list(map(self._row_format.column, group)) for group in choose_groups(self._row_format, total)]
        reduced = [columns for columns in groups if total and columns[0].index_kind == "fast-scan"]
        return [Partition.train(columns, self._rows, total) for columns in reduced]

    def _change_lists(self, partitions: list[Partition], removed: Slots, positions: Slots) -> None:
        """Take the `removed` slots out of the lists, and put the images at `positions` in."""
        added = self._published_slots[positions]
        for part, partition in enumerate(partitions):
            lists.change(self._connection, part, partition, removed, added, lambda some: self._rows(positions[some]))
