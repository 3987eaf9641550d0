"""The catalog's tables, and the step from each format to the next.

A new index is made by the same statements that migrate an old one, so the two can't differ.
Readers use only what format 1 has, so an index that nobody may write to opens as it is.
"""

import sqlite3

from cbir_faiss.backends.attributes import TABLES

APPLICATION = int.from_bytes(b"cbir")

_FORMAT_1 = [
    "CREATE TABLE state (version BLOB NOT NULL, body TEXT NOT NULL)",
    """CREATE TABLE images (
        slot INTEGER PRIMARY KEY, checksum INTEGER NOT NULL,
        id TEXT NOT NULL UNIQUE, width INTEGER NOT NULL, height INTEGER NOT NULL, metadata TEXT NOT NULL,
        prefix TEXT, path BLOB, size INTEGER, stamp TEXT, digest BLOB
    )""",
    "CREATE TABLE copies (id TEXT PRIMARY KEY, thumbnail BLOB NOT NULL, working BLOB NOT NULL, digest BLOB NOT NULL)",
    "CREATE TABLE removed (position INTEGER PRIMARY KEY, slot INTEGER NOT NULL)",
    *(f"CREATE TABLE {table} (key, value, slot, PRIMARY KEY (key, value, slot)) WITHOUT ROWID" for table in TABLES),
    f"PRAGMA application_id = {APPLICATION}",
]
_FORMAT_2 = [
    # `metadata` merges what the file says with what the user gave. These two tell them apart again.
    "ALTER TABLE images ADD COLUMN facts TEXT",  # JSON, or NULL until the file has been read for them
    "ALTER TABLE images ADD COLUMN overridden TEXT",  # the names of the facts that the user gave too
    """CREATE TABLE retained (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL, digest BLOB NOT NULL, appearance BLOB,
        heir TEXT, claimed INTEGER NOT NULL,
        metadata TEXT NOT NULL, vectors TEXT NOT NULL, checksum BLOB NOT NULL, UNIQUE (id, digest)
    )""",
    "CREATE INDEX retained_by_digest ON retained (digest)",
    "CREATE INDEX retained_by_appearance ON retained (appearance)",
    "CREATE TABLE compacted (serials BLOB NOT NULL, digest BLOB NOT NULL)",
]
_STEPS = [_FORMAT_1, _FORMAT_2]

FORMAT = len(_STEPS)
SCHEMA = ";".join([*(statement for step in _STEPS for statement in step), f"PRAGMA user_version = {FORMAT};"])


def format_of(connection: sqlite3.Connection) -> int:
    """Return the format that a catalog is in."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a catalog to the current format, inside the caller's transaction.

    The steps commit together with the caller's first change, so a crash leaves one format or the other, whole.
    """
    done = format_of(connection)
    for number, step in enumerate(_STEPS[done:], done + 1):
        for statement in step:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {number}")
