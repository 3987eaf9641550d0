"""Reading and changing an index's entries, within a transaction."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cbir_faiss.backends.attributes import TABLES, Attribute, attributes
from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.entry import Copy, Entry, Facts, File, checksum, digest, to_json
from cbir_faiss.backends.folder.header import Folder, encode_path
from cbir_faiss.backends.folder.snapshot import altered, look_up, read_origin
from cbir_faiss.backends.folder.transaction import Transaction
from cbir_faiss.backends.interface import Record
from cbir_faiss.errors import UnknownIdError
from cbir_faiss.text import spellings
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec

INSERT_IMAGE = f"""
    INSERT INTO images (slot, checksum, id, width, height, metadata, {catalog.FILE}, facts, overridden)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
"""


class Writer(Transaction):
    """Changes entries. Its methods take ids exactly as they are stored, which `find` returns."""

    # Reading

    def find(self, id: str) -> str | None:
        """Return the stored id that `id` names, whichever way its accents are encoded, or None."""
        return next(filter(self.has, spellings(id)), None)

    def require(self, id: str) -> str:
        """Do as `find` does, but raise UnknownIdError if no image has the id."""
        if (stored := self.find(id)) is None:
            raise UnknownIdError.of(id)
        return stored

    def has(self, id: str) -> bool:
        """Tell whether an image has exactly this id."""
        try:
            return self.connection.execute("SELECT 1 FROM images WHERE id = ?", [id]).fetchone() is not None
        except UnicodeEncodeError:  # it isn't valid text, so no image has it
            return False

    def get(self, id: str) -> Entry:
        """Return an image's entry, or raise DamagedIndexError if it fails its checksum."""
        columns = f"slot, checksum, stamp, digest, facts, overridden, {catalog.RECORD}"
        slot, expected, stamp, content_digest, facts, overridden, *fields = look_up(self.connection, columns, id)
        record, [row] = Record(*fields), self.read_rows(slot, 1)
        if checksum(record, row) != expected:
            raise altered(self.folder, id)
        origin = read_origin(self.connection, self.folder, id)
        if isinstance(origin, Copy):
            origin = origin._replace(stamp=stamp, digest=content_digest)
        try:
            return Entry(record, row, origin, self._gaps(slot), read_facts(facts, overridden))
        except ValueError:
            raise altered(self.folder, id) from None

    def files(self, prefix: str) -> dict[str, File]:
        """Return the files that came from the prefix's folder, by id."""
        listed = self.connection.execute(f"SELECT id, {catalog.FILE} FROM images WHERE prefix = ?", [prefix])
        return {found[0]: File._make(found[1:]) for found in listed}

    def owners(self, prefix: str) -> dict[str, str | None]:
        """Return, for each image from elsewhere, the prefix of its folder, or None if it was added on its own."""
        return dict(self.connection.execute("SELECT id, prefix FROM images WHERE prefix IS NOT ?", [prefix]))

    def digests(self) -> Iterator[tuple[str, bytes]]:
        """Yield the id of each image that came from a folder, with the digest of its file."""
        yield from self.connection.execute("SELECT id, digest FROM images WHERE prefix IS NOT NULL")

    def lacking(self, name: str) -> set[str]:
        """Return the ids that lack a descriptor."""
        select = "SELECT id FROM gaps JOIN images USING (slot) WHERE key = ?"
        return {id for (id,) in self.connection.execute(select, [name])}

    def lacking_facts(self) -> set[str]:
        """Return the ids whose files have not been read for their facts."""
        return {id for (id,) in self.connection.execute("SELECT id FROM images WHERE facts IS NULL")}

    def _gaps(self, slot: int) -> frozenset[str]:
        select = "SELECT 1 FROM gaps WHERE key = ? AND value = '' AND slot = ?"
        return frozenset(n for n in self.header.missing if self.connection.execute(select, [n, slot]).fetchone())

    # Changing entries

    def put(self, entry: Entry) -> None:
        """Add an entry, or replace the one with its id. Either way it takes a new slot."""
        record, row, origin, gaps, facts = entry
        if self.has(record.id):
            self.delete(record.id)
        slot = self.append_row(row)
        file = origin if isinstance(origin, File) else (None, None, None, origin.stamp, origin.digest)
        self.connection.execute(INSERT_IMAGE, (slot, checksum(record, row), *record, *file, *_facts_columns(facts)))
        if isinstance(origin, Copy):
            values = (record.id, origin.thumbnail, origin.working, digest(origin.thumbnail + origin.working))
            self.connection.execute("INSERT INTO copies VALUES (?, ?, ?, ?)", values)
        self._add_attributes(slot, attributes(record, gaps))
        self.header.total += 1
        if gaps:
            self.header.missing = dict(Counter(self.header.missing) + Counter(gaps))

    def set_metadata(self, entry: Entry) -> None:
        """Store the new metadata of an entry that came from `get`. The image keeps its slot and its row."""
        slot, *fields = look_up(self.connection, f"slot, {catalog.RECORD}", entry.record.id)
        before, after = attributes(Record(*fields)), attributes(entry.record)
        self._delete_attributes(slot, before - after)
        self._add_attributes(slot, after - before)
        self.header.edits += 1
        self.connection.execute(
            "UPDATE images SET metadata = ?, checksum = ?, facts = ?, overridden = ? WHERE slot = ?",
            (entry.record.given, checksum(entry.record, entry.row), *_facts_columns(entry.facts), slot),
        )

    def set_file(self, id: str, file: File) -> None:
        """Note that an image's file was touched or copied, but holds the same bytes."""
        self.connection.execute("UPDATE images SET path = ?, stamp = ? WHERE id = ?", (file.path, file.stamp, id))

    def set_stamp(self, id: str, stamp: str) -> None:
        """Note that an added image's location has changed, but holds the same bytes."""
        self.connection.execute("UPDATE images SET stamp = ? WHERE id = ?", (stamp, id))

    def delete(self, id: str) -> None:
        """Remove an entry, even a damaged one."""
        slot, *fields = look_up(self.connection, f"slot, {catalog.RECORD}", id)
        gaps = self._gaps(slot)
        try:
            is_clean = self._delete_attributes(slot, attributes(Record(*fields), gaps))
        except ValueError:
            is_clean = False
        if not is_clean:  # its metadata is damaged, so only a scan finds its rows
            for table in TABLES:
                self.connection.execute(f"DELETE FROM {table} WHERE slot = ?", [slot])
        self.connection.execute("DELETE FROM images WHERE slot = ?", [slot])
        self.connection.execute("DELETE FROM copies WHERE id = ?", [id])
        self.connection.execute("INSERT INTO removed (slot) VALUES (?)", [slot])
        self.header.total -= 1
        if gaps:
            self.header.missing = dict(Counter(self.header.missing) - Counter(gaps))

    def rename(self, moves: Mapping[str, tuple[str, File]]) -> None:
        """Give each old id its new id and file. Ids may swap, so all are deleted before any is put back."""
        leaving = []
        for old in moves:
            record, _, _, gaps, facts = self.get(old)  # the row is read again later, to bound the memory
            leaving.append((look_up(self.connection, "slot", old)[0], record, gaps, facts))
            self.delete(old)
        for (slot, record, gaps, facts), (id, file) in zip(leaving, moves.values(), strict=True):
            self.put(Entry(record._replace(id=id), self.read_rows(slot, 1)[0], file, gaps, facts))

    def _add_attributes(self, slot: int, rows: Iterable[Attribute]) -> None:
        for table, key, value in rows:
            self.connection.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", (key, value, slot))

    def _delete_attributes(self, slot: int, rows: Iterable[Attribute]) -> bool:
        """Delete rows from the filter tables, and tell whether all of them were there."""
        delete = "DELETE FROM {} WHERE key = ? AND value = ? AND slot = ?"
        counts = [
            self.connection.execute(delete.format(table), (key, value, slot)).rowcount for table, key, value in rows
        ]
        return all(counts)

    # Changing the header

    def set_folder(self, prefix: str, folder: Path, exclude: Sequence[str] = ()) -> None:
        """Remember where a prefix's folder is, and the globs that its builds pass over."""
        self.header.folders[prefix] = Folder.at(folder, self.folder, [encode_path(glob) for glob in exclude])

    def set_specs(self, specs: Mapping[str, Spec]) -> None:
        """Change the descriptors. Every image lacks a new or changed one until it is put again."""
        if specs != self.header.specs:
            self.rewrite(RowFormat(specs))


def read_facts(facts: str | None, overridden: str | None) -> Facts | None:
    """Return the facts that an image's two columns hold. Raises ValueError if they are damaged."""
    return None if facts is None else Facts(json.loads(facts), tuple((overridden or "").split()))


def _facts_columns(facts: Facts | None) -> tuple[str | None, str | None]:
    return (to_json(facts.values), " ".join(facts.overridden)) if facts else (None, None)
