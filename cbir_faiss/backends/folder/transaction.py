"""A change to an index, as one transaction over its catalog and its rows file.

Rows are appended and synced first; then one SQLite commit makes them count. So a crash leaves at worst
some bytes that nothing refers to. A row is never changed in place.
"""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from cbir_faiss.backends.folder import catalog, schema
from cbir_faiss.backends.folder.catalog import CATALOG, DISK_ERRORS
from cbir_faiss.backends.folder.connections import has_log_content
from cbir_faiss.backends.folder.entry import checksum
from cbir_faiss.backends.folder.files import copy_access, sync, sync_folder
from cbir_faiss.backends.folder.header import FolderHeader
from cbir_faiss.backends.folder.lock import check_not_cancelled
from cbir_faiss.backends.folder.numbering import Numbering, read_numbering, write_numbering
from cbir_faiss.backends.folder.sweeping import sweep
from cbir_faiss.backends.folder.write_access import WriteAccess
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.backends.interface import Record
from cbir_faiss.errors import StorageError
from cbir_faiss.vectors.arrays import Rows
from cbir_faiss.vectors.rows import RowFormat

REWRITE_ROWS = 1024


class Transaction:
    """Nothing counts until `commit`. Rows go by their serial numbers here, as they do in the catalog."""

    def __init__(self, access: WriteAccess) -> None:
        self._access, self.folder, self.connection = access, access.folder, access.connection
        self.connection.execute("BEGIN IMMEDIATE")
        self.header = catalog.read_header(self.connection, self.folder)
        if has_log_content(self.folder):
            self._overwrite_unseen_commit()
        schema.migrate(self.connection)
        self.row_format = RowFormat(self.header.specs)
        self.numbering = read_numbering(self.connection, self.header, self.folder)
        self._committed = self._state()
        self.commit_in_doubt = False
        """Whether a commit failed at its sync. It may then still be found in the log after a crash."""
        self._rows = self._open_rows(self.header)
        self._new_file = not self.header.slots

    def _overwrite_unseen_commit(self) -> None:
        """Commit nothing new, over whatever a killed writer left at the end of the log.

        Its commit may be complete there and yet unseen, until SQLite next reads the log afresh. By then we would have
        cut off or overwritten the rows that it needs.
        """
        self._access.check_current()
        self.connection.execute(f"PRAGMA user_version = {schema.format_of(self.connection)}")
        self.connection.execute("COMMIT")
        self.connection.execute("BEGIN IMMEDIATE")

    def _state(self) -> tuple[str, int]:
        return self.header.model_dump_json(), self.connection.total_changes

    def _open_rows(self, header: FolderHeader) -> BinaryIO:
        """Open the rows file of a committed header, and delete whatever an unfinished write left."""
        path, size = self.folder / header.rows_file, header.slots * RowFormat(header.specs).width * 2
        if size and (not path.exists() or path.stat().st_size < size):
            self._access.check_current()
            raise catalog.damaged(self.folder, f"{path.name} is missing or cut off")
        file = path.open("r+b") if path.exists() else create_rows_file(path)
        try:
            self._access.check_current()  # only now is it sure that this file belongs to our catalog
            sweep(self.folder, header, self._access.catalog_stamp)
            if file.seek(0, os.SEEK_END) > size:
                with suppress(OSError):  # Windows refuses while it is mapped, and new rows overwrite the rest anyway
                    file.truncate(size)
        except BaseException:
            file.close()
            raise
        return file

    def commit(self) -> None:
        """Make the changes so far durable, and begin the next transaction."""
        if self._committed == self._state():
            return
        sync(self._rows)
        if self._new_file:
            sync_folder(self.folder)
            self._new_file = False
        catalog.write_header(self.connection, self.header)
        self._access.check_current()
        check_not_cancelled()
        try:
            self.connection.execute("COMMIT")
        except sqlite3.Error as error:
            self.commit_in_doubt = error.sqlite_errorcode == sqlite3.SQLITE_IOERR_FSYNC
            raise
        self._committed = self._state()
        with suppress(*DISK_ERRORS):  # the commit stands, and the next one tries these again
            sweep(self.folder, self.header, self._access.catalog_stamp)
            self._access.checkpoint()
        self.connection.execute("BEGIN IMMEDIATE")

    def close(self) -> None:
        """Drop whatever was not committed, and free its space: the cause may well be a full disk."""
        with suppress(OSError):
            self._rows.close()
        if self._committed == self._state() or self.commit_in_doubt or not self._access.is_current():
            return
        with suppress(*DISK_ERRORS, StorageError):
            self.connection.rollback()
            self._open_rows(catalog.read_header(self.connection, self.folder)).close()
            self._access.checkpoint()

    def read_rows(self, serial: int, count: int) -> Rows:
        """Return `count` rows of the file, starting at the one with this serial number."""
        slot, width = self.numbering.slot(serial), self.row_format.width
        if not 0 <= slot <= self.header.slots - count:
            raise catalog.damaged(self.folder, "its catalog names a row that it doesn't have")
        self._rows.seek(slot * width * 2)
        return np.frombuffer(bytearray(self._rows.read(count * width * 2)), np.uint16).reshape(count, width)

    def append_row(self, row: Rows) -> int:
        """Write a new row, and return its serial number."""
        self._access.check_not_overwritten()
        self._rows.seek(self.header.slots * row.nbytes)
        self.header.slots += 1
        self._rows.write(row.data)
        self._rows.flush()  # or a child that is forked now would write the buffer again
        return self.header.slots + self.header.dropped - 1

    def rewrite(self, row_format: RowFormat) -> None:
        """Copy the images' rows to a new file in another format. Every image lacks a new or changed descriptor."""
        header, run = self.header, self.connection.execute
        names = [name for name, spec in row_format.specs.items() if header.specs.get(name) == spec]
        serials = catalog.as_array(run(catalog.slot_column("SELECT slot FROM images ORDER BY slot")))
        generation = fresh_name()
        header.preparing = None  # what maintenance is making has the old format
        for name in header.specs.keys() - names:
            run("DELETE FROM gaps WHERE key = ?", [name])
        for name in row_format.specs.keys() - names:
            run("INSERT INTO gaps SELECT ?, '', slot FROM images", [name])
        header.missing = dict(run("SELECT key, count(*) FROM gaps GROUP BY key"))
        header.specs = row_format.specs
        with create_rows_file(self.folder / f"{generation}.rows") as file:
            for first in serials[::REWRITE_ROWS].tolist():
                file.write(self._convert(first, row_format, names).data)
        self.row_format = row_format
        self.switch_rows(generation, Numbering(serials, header.slots + header.dropped - len(serials)))

    def _convert(self, first: int, row_format: RowFormat, names: list[str]) -> Rows:
        """Return a batch of rows in a new format, from the serial number `first` on, and store their new checksums."""
        select = f"SELECT slot, checksum, {catalog.RECORD} FROM images WHERE slot >= ? ORDER BY slot LIMIT ?"
        listed = self.connection.execute(select, (first, REWRITE_ROWS)).fetchall()
        slots = self.numbering.slots(np.array([each[0] for each in listed]))
        shape = self.header.slots, self.row_format.width
        old: Rows = np.memmap(self._rows, np.uint16, "r", shape=shape).take(slots, axis=0, mode="clip")
        new = np.zeros((len(old), row_format.width), np.uint16)
        row_format.copy(names, self.row_format, old, new)
        for (serial, stored, *fields), before, after in zip(listed, old, new, strict=True):
            record = Record(*fields)
            # Any mismatch carries over, so that damage isn't made to look sound.
            updated = checksum(record, after) ^ checksum(record, before) ^ stored
            self.connection.execute("UPDATE images SET checksum = ? WHERE slot = ?", (updated, serial))
        return new

    def switch_rows(self, generation: str, numbering: Numbering) -> None:
        """Change over to a new rows file, which holds the rows that `numbering` kept and all that were added since."""
        header, run = self.header, self.connection.execute
        removed = catalog.as_array(run(catalog.slot_column("SELECT slot FROM removed")))
        removed = removed[numbering.slots(removed) >= 0]  # those that were removed after the file was made
        run("DELETE FROM removed")
        self.connection.executemany("INSERT INTO removed (slot) VALUES (?)", removed[:, None].tolist())
        header.slots += header.dropped - numbering.dropped
        header.generation, header.ann, self.numbering = generation, None, numbering
        write_numbering(self.connection, header, numbering)
        self._rows.close()
        self._rows, self._new_file = (self.folder / header.rows_file).open("r+b"), True


def create_rows_file(path: Path) -> BinaryIO:
    """Make an empty rows file that the same users can use as the catalog."""
    file = path.open("x+b")
    copy_access(path.with_name(CATALOG), path)
    return file
