"""Changes to an index.

Rows are appended and synced first; then one SQLite commit makes them count. So a crash leaves at worst
some bytes that nothing refers to. A changed image always takes a new slot.
"""

import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np

from cbir_faiss.backends import filters
from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.entry import Copy, Entry, File, checksum, digest
from cbir_faiss.backends.folder.files import sync, sync_folder
from cbir_faiss.backends.folder.header import Folder
from cbir_faiss.backends.folder.snapshot import altered, look_up, read_origin
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.backends.interface import Record
from cbir_faiss.vectors.arrays import Rows
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec

OWN_FILE = re.compile(r"([0-9a-f]{16})(\.rows|\.partial|-\w+\.faiss)")
REWRITE_ROWS = 4096


class Writer:
    """Its owner holds the write lock. Nothing counts until `commit`."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._connection = folder, connection
        connection.execute("BEGIN IMMEDIATE")
        self.header = catalog.read_header(connection, folder)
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
        if self._committed == (self.header.model_dump_json(), self._connection.total_changes):
            return
        sync(self._rows)
        if self._new_file:
            sync_folder(self.folder)
            self._new_file = False
        catalog.write_header(self._connection, self.header)
        self._connection.execute("COMMIT")
        self._connection.execute("BEGIN IMMEDIATE")
        self._committed = self.header.model_dump_json(), self._connection.total_changes
        self._sweep()

    def _sweep(self) -> None:
        """Delete our own files that the committed state doesn't name."""
        current = {self.header.generation, self.header.ann and self.header.ann.name}
        for path in self.folder.iterdir():
            if (match := OWN_FILE.fullmatch(path.name)) and match[1] not in current:
                with suppress(OSError):  # Windows refuses while a reader has it mapped
                    path.unlink()

    def files(self, prefix: str) -> dict[str, File]:
        """Return the files that came from the prefix's folder, by id."""
        listed = self._connection.execute(f"SELECT id, {catalog.FILE} FROM images WHERE prefix = ?", [prefix])
        return {found[0]: File._make(found[1:]) for found in listed}

    def owners(self, prefix: str) -> dict[str, str | None]:
        """Return, for every other id, the prefix that it came from, or None if it was added."""
        return dict(self._connection.execute("SELECT id, prefix FROM images WHERE prefix IS NOT ?", [prefix]))

    def record(self, id: str) -> Record | None:
        found = self._connection.execute(f"SELECT {catalog.RECORD} FROM images WHERE id = ?", [id]).fetchone()
        return Record._make(found) if found else None

    def lacking(self, names: Iterable[str]) -> set[str]:
        """Return the ids that lack any of the named descriptors."""
        select = "SELECT id FROM gaps JOIN images USING (slot) WHERE key = ?"
        return {id for name in names for (id,) in self._connection.execute(select, [name])}

    def get(self, id: str) -> Entry:
        slot, expected, *fields = look_up(self._connection, f"slot, checksum, {catalog.RECORD}", id)
        record, [row] = Record(*fields), self._read(slot, 1)
        if checksum(record, row) != expected:
            raise altered(self.folder, id)
        return Entry(record, row, read_origin(self._connection, self.folder, id), self._gaps(slot))

    def _read(self, slot: int, count: int) -> Rows:
        self._rows.seek(slot * self.row_format.width * 2)
        words = np.frombuffer(bytearray(self._rows.read(count * self.row_format.width * 2)), np.uint16)
        return words.reshape(count, self.row_format.width)

    def _gaps(self, slot: int) -> frozenset[str]:
        select = "SELECT 1 FROM gaps WHERE key = ? AND value = '' AND slot = ?"
        return frozenset(n for n in self.header.missing if self._connection.execute(select, [n, slot]).fetchone())

    def put(self, entry: Entry) -> None:
        """Add an entry, or replace the one with its id."""
        record, row, origin, gaps = entry
        if self.record(record.id):
            self.delete(record.id)
        slot = self.header.slots
        self._rows.seek(slot * row.nbytes)
        self._rows.write(row.data)
        file = origin if isinstance(origin, File) else (None,) * len(File._fields)
        self._connection.execute(
            "INSERT INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (slot, checksum(record, row), *record, *file),
        )
        if isinstance(origin, Copy):
            values = (record.id, *origin, digest(b"".join(origin)))
            self._connection.execute("INSERT INTO copies VALUES (?, ?, ?, ?)", values)
        for table, key, value in filters.attributes(record, gaps):
            self._connection.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", (key, value, slot))
        self.header.slots += 1
        self.header.total += 1
        if gaps:
            self.header.missing = dict(Counter(self.header.missing) + Counter(gaps))

    def delete(self, id: str) -> None:
        slot, *fields = look_up(self._connection, f"slot, {catalog.RECORD}", id)
        gaps = self._gaps(slot)
        with suppress(ValueError):  # an entry whose metadata is damaged can still be removed
            for table, key, value in filters.attributes(Record(*fields), gaps):
                self._connection.execute(
                    f"DELETE FROM {table} WHERE key = ? AND value = ? AND slot = ?", (key, value, slot)
                )
        self._connection.execute("DELETE FROM images WHERE slot = ?", [slot])
        self._connection.execute("DELETE FROM copies WHERE id = ?", [id])
        self._connection.execute("INSERT INTO removed (slot) VALUES (?)", [slot])
        self.header.total -= 1
        if gaps:
            self.header.missing = dict(Counter(self.header.missing) - Counter(gaps))

    def rename(self, moves: Mapping[str, tuple[str, File]]) -> None:
        """Give each old id its new id and file. Ids may swap, so all go out before any comes in."""
        leaving = []
        for old in moves:
            entry = self.get(old)
            leaving.append((look_up(self._connection, "slot", old)[0], entry.record, entry.gaps))
            self.delete(old)
        for (slot, record, gaps), (id, file) in zip(leaving, moves.values(), strict=True):
            self.put(Entry(record._replace(id=id), self._read(slot, 1)[0], file, gaps))

    def restamp(self, id: str, stamp: str) -> None:
        """Note that a file was touched or copied, but holds the same bytes."""
        self._connection.execute("UPDATE images SET stamp = ? WHERE id = ?", (stamp, id))

    def set_folder(self, prefix: str, folder: Path) -> None:
        relative = folder
        with suppress(ValueError):  # on another Windows drive
            relative = Path(os.path.relpath(folder, self.folder))
        absolute, near = (quote(os.fsencode(path.as_posix())) for path in (folder, relative))
        self.header.folders[prefix] = Folder(absolute=absolute, relative=near)

    def set_specs(self, specs: Mapping[str, Spec]) -> None:
        """Change the descriptors. Every image lacks a new or changed one until it is put again."""
        if specs != self.header.specs:
            self.rewrite(RowFormat(specs))

    def rewrite(self, row_format: RowFormat) -> None:
        """Start a new generation: copy the live rows to a new file, and number their slots afresh."""
        header, run = self.header, self._connection.execute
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
                old = self._read(start, min(REWRITE_ROWS, header.slots - start))[[each[0] - start for each in listed]]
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
        run = self._connection.execute
        # In rising order, a slot's new number is always free.
        self._connection.executemany(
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
