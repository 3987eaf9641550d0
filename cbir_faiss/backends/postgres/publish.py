"""Copying an index to the database in one transaction, so that readers see all of a change or none."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryFile

import numpy as np
import psycopg

from cbir_faiss.ann.groups import choose_groups
from cbir_faiss.ann.partition import Partition
from cbir_faiss.backends.attributes import TABLES, attributes
from cbir_faiss.backends.header import Header
from cbir_faiss.backends.interface import Source
from cbir_faiss.backends.postgres import schema, state
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.backends.postgres.values import as_array, as_attribute, as_halfvec
from cbir_faiss.backends.publication import Publication
from cbir_faiss.errors import ImageError, InputError, StorageError, quoted
from cbir_faiss.vectors.arrays import Rows, Slots, batches
from cbir_faiss.vectors.rows import RowFormat

BATCH = 1024
# The share of the images that may be copied before retraining. Later points may not suit the centroids,
# and are stored apart from the rest of their lists.
RETRAIN_CHANGE = 0.25
PER_IMAGE = ("images", "ivf_points", *TABLES)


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
        schema.upgrade(connection)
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
        retrains = not earlier or len(copied) > earlier.budget
        if earlier and not retrains:
            partitions, budget = earlier.partitions, earlier.budget - len(copied)
        else:
            partitions, budget = self._train(), int(RETRAIN_CHANGE * len(everything))
            self._connection.execute("DELETE FROM ivf_points")
        for partition, numbers in zip(partitions, state.list_numbers(partitions), strict=True):
            self._copy_points(partition, numbers, everything if retrains else copied)
        state.write(self._connection, self._header, partitions, budget)
        if retrains:  # the planner would otherwise go without statistics until autovacuum's next visit
            self._connection.execute(f"ANALYZE {', '.join(PER_IMAGE)}")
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
            self._copy("images", types, ((slot, *record, row.tobytes()) for slot, record, row in images))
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
            self._copy(table, ["text", "float8" if table == "numbers" else "text", "int8"], rows)

    def _copy_thumbnails(self) -> None:
        """Copy a thumbnail of every published image that has none."""

        def thumbnails(wanted: list[tuple[int, str]]) -> Iterator[tuple[int, bytes]]:
            for slot, id in wanted:
                with suppress(ImageError):  # its file can't be read now, so the next publish tries again
                    yield slot, self._source.thumbnail(id)

        with self._connection.cursor("lacking") as lacking:
            lacking.execute("SELECT slot, id FROM images LEFT JOIN thumbnails USING (slot) WHERE jpeg IS NULL")
            while wanted := lacking.fetchmany(BATCH):
                self._copy("thumbnails", ["int8", "bytea"], thumbnails(wanted))

    def _train(self) -> list[Partition]:
        """Return a partition for each group of descriptors that a folder would give a fast-scan index."""
        total = len(self._local_slots)
        groups = [list(map(self._row_format.column, group)) for group in choose_groups(self._row_format, total)]
        reduced = [columns for columns in groups if total and columns[0].index_kind == "fast-scan"]
        return [Partition.train(columns, self._rows, total) for columns in reduced]

    def _copy_points(self, partition: Partition, numbers: range, positions: Slots) -> None:
        """Copy the images' points in order of list, so that a search reads each list from adjacent pages."""
        if not len(positions):
            return
        with TemporaryFile() as file:  # the points of a large index may not fit in memory
            assigned = []
            for some in batches(positions, 4 * BATCH):
                some_lists, some_points = partition.assign(self._rows(some))
                assigned.append(some_lists + numbers.start)
                file.write(some_points.tobytes())
            file.flush()
            points = np.memmap(file, np.float16, "r", shape=(len(positions), partition.dimensions))
            lists, slots = np.concatenate(assigned), self._published_slots[positions]
            rows = (
                row
                for some in batches(np.lexsort((slots, lists)), BATCH)
                for row in zip(slots[some].tolist(), lists[some].tolist(), map(as_halfvec, points[some]), strict=True)
            )
            self._copy("ivf_points", ["int8", "int4", "bytea"], rows)

    def _copy(self, table: str, types: list[str], rows: Iterable[Sequence[object]]) -> None:
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)
