"""The catalog's table of what users gave for pictures that are no longer in the index."""

import json
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.entry import digest, to_json
from cbir_faiss.errors import quoted
from cbir_faiss.models import Metadata

MOST_MATCHES = 100  # thousands of files may hold one placeholder picture


class Retained(NamedTuple):
    """The metadata and vectors that one picture had under one id."""

    id: str
    digest: bytes
    """Of the picture's file. Empty for metadata that waits for a file that couldn't be read."""
    metadata: Metadata
    vectors: dict[str, bytes]
    """Columns of the picture's row, by descriptor."""
    appearance: bytes | None = None
    """A hash that survives changes to the file that leave its pixels alone."""
    heir: str | None = None
    """The image that was last given the metadata."""
    claimed: bool = False
    """Whether the picture has come back under another id."""
    number: int = 0
    """Higher for a later one. The table assigns it."""


class RetainedTable:
    """The table, within a writer's transaction."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._run, self._folder = connection.execute, folder

    def is_empty(self) -> bool:
        return self._run("SELECT 1 FROM retained LIMIT 1").fetchone() is None

    def with_id(self, id: str) -> list[Retained]:
        return self._select("id", id)

    def with_digest(self, content_digest: bytes) -> list[Retained]:
        """Those that are not yet claimed come first."""
        return self._select("digest", content_digest, "claimed,")

    def with_appearance(self, appearance: bytes | None) -> list[Retained]:
        return self._select("appearance", appearance)

    def put(self, retained: Retained) -> None:
        """Store it, in place of any with the same id and digest."""
        metadata = to_json(retained.metadata)
        vectors = to_json({name: b64encode(values).decode() for name, values in retained.vectors.items()})
        checksum = _checksum(retained.id, retained.digest, metadata, vectors)
        values = retained._asdict() | {"metadata": metadata, "vectors": vectors, "number": None, "checksum": checksum}
        self._run(f"REPLACE INTO retained ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", list(values.values()))

    def set_heir(self, retained: Retained, heir: str, claimed: bool) -> None:
        update = "UPDATE retained SET heir = ?, claimed = ? WHERE id = ? AND digest = ?"
        self._run(update, (heir, claimed, retained.id, retained.digest))

    def rename_heirs(self, new_ids: Mapping[tuple[str, bytes], str]) -> None:
        """Follow heirs to their new ids, which are given by old id and digest."""
        listed = self._run("SELECT number, heir, digest FROM retained WHERE heir != id").fetchall()
        for number, heir, content_digest in listed:
            if new_id := new_ids.get((heir, content_digest)):
                self._run("UPDATE retained SET heir = ? WHERE number = ?", (new_id, number))

    def delete(self, id: str, content_digest: bytes) -> None:
        self._run("DELETE FROM retained WHERE id = ? AND digest = ?", (id, content_digest))

    def clear(self) -> int:
        """Delete everything, and return how many there were."""
        return self._run("DELETE FROM retained").rowcount

    def count_altered(self) -> int:
        """Return how many fail their checksums."""
        listed = self._run("SELECT checksum, id, digest, metadata, vectors FROM retained")
        return sum(checksum != _checksum(*fields) for checksum, *fields in listed)

    def _select(self, column: str, value: str | bytes | None, order: str = "") -> list[Retained]:
        """Return the latest matches first."""
        found = []
        select = f"SELECT {_COLUMNS} FROM retained WHERE {column} = ? ORDER BY {order} number DESC LIMIT ?"
        listed = self._run(select, (value, MOST_MATCHES))
        for id, content_digest, metadata, vectors, *rest, checksum in listed:
            if checksum != _checksum(id, content_digest, metadata, vectors):
                raise catalog.damaged(self._folder, f"what it retains of {quoted(id)} is altered (purge discards it)")
            columns = {name: b64decode(text) for name, text in json.loads(vectors).items()}
            found.append(Retained(id, content_digest, json.loads(metadata), columns, *rest))
        return found


_COLUMNS = ", ".join([*Retained._fields, "checksum"])


def _checksum(id: str, content_digest: bytes, metadata: str, vectors: str) -> bytes:
    return digest(f"{id}\0{content_digest!r}\0{metadata}\0{vectors}".encode())
