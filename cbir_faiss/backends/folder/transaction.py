"""A change to an index, as one transaction over its catalog and its rows file.

Rows are appended and synced first; then one SQLite commit makes them count. So a crash leaves at worst
some bytes that nothing refers to. A row is never changed in place.
"""

import os
import re
import sqlite3
from contextlib import suppress
from pathlib import Path

import numpy as np

from cbir_faiss.backends import filters
from cbir_faiss.backends.folder import catalog, schema
from cbir_faiss.backends.folder.entry import checksum
from cbir_faiss.backends.folder.files import sync, sync_folder
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.backends.interface import Record
from cbir_faiss.vectors.arrays import Rows
from cbir_faiss.vectors.rows import RowFormat

OWN_FILE = re.compile(r"([0-9a-f]{16})(\.rows|\.partial|-\w+\.faiss)")
REWRITE_ROWS = 4096


class Transaction:
    """Its owner holds the write lock. Nothing counts until `commit`."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self.connection = folder, connection
        connection.execute("BEGIN IMMEDIATE")
        self.header = catalog.read_header(connection, folder)
        schema.migrate(connection)
        self.row_format = RowFormat(self.header.specs)
        self._committed = self.header.model_dump_json(), connection.total_changes
        self._sweep()
        self._open_rows()

    def _open_rows(self) -> None:
        path, size = self.folder / self.header.rows_file, self.header.slots * self.row_format.width * 2
        if size and (not path.exists() or path.stat().st_size < size):
            raise catalog.damaged(self.folder, f"{path.name} is missing or cut off")
        self._rows = path.open("r+b" if path.exists() else "w+b")
        if self._rows.seek(0, os.SEEK_END) > size:
            self._rows.truncate(size)  # what a writer that died had not committed
        self._new_file = not size

    def close(self) -> None:
        with suppress(OSError):  # whatever is unwritten was never committed
            self._rows.close()

    def commit(self) -> None:
        if self._committed == (self.header.model_dump_json(), self.connection.total_changes):
            return
        sync(self._rows)
        if self._new_file:
            sync_folder(self.folder)
            self._new_file = False
        catalog.write_header(self.connection, self.header)
        self.connection.execute("COMMIT")
        self.connection.execute("BEGIN IMMEDIATE")
        self._committed = self.header.model_dump_json(), self.connection.total_changes
        self._sweep()

    def _sweep(self) -> None:
        """Delete our own files that the committed state doesn't name."""
        current = {self.header.generation, self.header.ann and self.header.ann.name}
        for path in self.folder.iterdir():
            if (match := OWN_FILE.fullmatch(path.name)) and match[1] not in current:
                with suppress(OSError):  # Windows refuses while a reader has it mapped
                    path.unlink()

    def read_rows(self, slot: int, count: int) -> Rows:
        self._rows.seek(slot * self.row_format.width * 2)
        words = np.frombuffer(bytearray(self._rows.read(count * self.row_format.width * 2)), np.uint16)
        return words.reshape(count, self.row_format.width)

    def append_row(self, row: Rows) -> int:
        """Write a row to a new slot, and return the slot."""
        slot = self.header.slots
        self._rows.seek(slot * row.nbytes)
        self._rows.write(row.data)
        self.header.slots += 1
        return slot

    def rewrite(self, row_format: RowFormat) -> None:
        """Start a new generation: copy the live rows to a new file, and number their slots afresh."""
        header, run = self.header, self.connection.execute
        kept = [name for name, spec in row_format.specs.items() if header.specs.get(name) == spec]
        generation = fresh_name()
        run("CREATE TEMP TABLE moves (old INTEGER PRIMARY KEY, new INTEGER, checksum INTEGER)")
        moved = 0
        with (self.folder / f"{generation}.rows").open("wb") as file:
            for start in range(0, header.slots, REWRITE_ROWS):
                select = (
                    f"SELECT slot, checksum, {catalog.RECORD} FROM images WHERE slot >= ? AND slot < ? ORDER BY slot"
                )
                listed = run(select, (start, start + REWRITE_ROWS)).fetchall()
                old = self.read_rows(start, min(REWRITE_ROWS, header.slots - start))[
                    [each[0] - start for each in listed]
                ]
                new = np.zeros((len(old), row_format.width), np.uint16)
                row_format.copy(kept, self.row_format, old, new)
                file.write(new.data)
                for (slot, stored, *fields), before, after in zip(listed, old, new, strict=True):
                    # Any mismatch carries over, so that damage isn't made to look sound.
                    mismatch = stored ^ checksum(Record(*fields), before)
                    run(
                        "INSERT INTO moves VALUES (?, ?, ?)",
                        (slot, moved, checksum(Record(*fields), after) ^ mismatch),
                    )
                    moved += 1
        self._renumber()
        for name in header.specs.keys() - kept:
            run("DELETE FROM gaps WHERE key = ?", [name])
        for name in row_format.specs.keys() - kept:
            run("INSERT INTO gaps SELECT ?, '', slot FROM images", [name])
        header.missing = dict(run("SELECT key, count(*) FROM gaps GROUP BY key"))
        header.specs, header.generation, header.slots, header.ann = row_format.specs, generation, moved, None
        self.row_format = row_format
        self.close()
        self._open_rows()
        self._new_file = True

    def _renumber(self) -> None:
        run = self.connection.execute
        # In rising order, a slot's new number is always free.
        self.connection.executemany(
            "UPDATE images SET slot = ?, checksum = ? WHERE slot = ?",
            run("SELECT new, checksum, old FROM moves ORDER BY old"),
        )
        for table in filters.TABLES:
            run(f"CREATE TEMP TABLE kept AS SELECT key, value, new FROM {table} JOIN moves ON old = slot")
            run(f"DELETE FROM {table}")
            run(f"INSERT INTO {table} SELECT * FROM kept")
            run("DROP TABLE kept")
        run("DELETE FROM removed")
        run("DROP TABLE moves")
