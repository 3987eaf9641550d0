"""The SQLite catalog, which is the one point at which a change commits."""

import json
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cbir_faiss.backends.folder.entry import digest
from cbir_faiss.backends.folder.header import FolderHeader
from cbir_faiss.backends.folder.schema import APPLICATION, FORMAT, SCHEMA
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.errors import CbirError, DamagedIndexError, IndexBusyError, StorageError
from cbir_faiss.vectors.arrays import Slots

CATALOG = "catalog.sqlite"
WAIT_SECONDS = 10
LONGEST_LOG = 2**19

RECORD = "images.id, width, height, metadata"
FILE = "prefix, path, size, stamp, digest"


def connect(folder: Path, *, create: bool = False) -> sqlite3.Connection:
    mode = "mode=rwc" if create else "mode=rw"
    if is_frozen(folder):
        mode = "immutable=1"
    address = f"{(folder / CATALOG).as_uri()}?{mode}"
    connection = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False, timeout=WAIT_SECONDS)
    try:
        connection.execute("PRAGMA synchronous = FULL")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def is_frozen(folder: Path) -> bool:
    """Whether SQLite would need to make its log here and can't, as on a read-only mount."""
    return not os.access(folder, os.W_OK) and not (folder / f"{CATALOG}-wal").exists()


def create(connection: sqlite3.Connection, header: FolderHeader) -> None:
    connection.executescript(f"PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; BEGIN; {SCHEMA}")
    write_header(connection, header)
    connection.execute("COMMIT")


def is_blank(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def check_format(connection: sqlite3.Connection, folder: Path) -> None:
    if is_blank(connection):
        raise damaged(folder, "its catalog is empty")
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
        raise StorageError(f"{folder} is not a cbir-faiss index: its {CATALOG} belongs to something else.")
    found = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise StorageError(
            f"{folder} has format {found}, which is newer than this release reads ({FORMAT}). Upgrade cbir-faiss."
        )


def read_header(connection: sqlite3.Connection, folder: Path) -> FolderHeader:
    check_format(connection, folder)
    version, body = connection.execute("SELECT version, CAST(body AS BLOB) FROM state").fetchone() or (
        b"",
        b"",
    )
    if version != digest(body or b""):
        raise damaged(folder, "its settings are altered")
    return FolderHeader.model_validate_json(body)


def write_header(connection: sqlite3.Connection, header: FolderHeader) -> None:
    header.commit = fresh_name()
    body = header.model_dump_json()
    connection.execute("DELETE FROM state")
    connection.execute("INSERT INTO state VALUES (?, ?)", (digest(body.encode()), body))


def trim_log(connection: sqlite3.Connection, folder: Path) -> None:
    """Give back the space of a long write-ahead log, unless a reader still needs it."""
    if (folder / f"{CATALOG}-wal").stat().st_size > LONGEST_LOG:
        connection.execute("PRAGMA busy_timeout = 0")
        try:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            connection.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")


def slots_of(run: Callable[[str, list[object]], sqlite3.Cursor], select: str, values: list[object]) -> Slots:
    """Run a SELECT of slots. One string crosses into Python far faster than a tuple a row."""
    [text] = run(f"SELECT json_group_array(slot) FROM ({select})", values).fetchone()
    return np.array(json.loads(text), np.int64)


def damaged(folder: Path, cause: str) -> DamagedIndexError:
    return DamagedIndexError(f"the index at {folder} is damaged: {cause}. Restore it from a copy, or build a new one.")


def translate(error: sqlite3.Error | OSError, folder: Path) -> CbirError:
    """Return our own error for a failure of SQLite or the disk."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    if isinstance(error, sqlite3.Error) and code == sqlite3.SQLITE_BUSY:
        return IndexBusyError(f"another program holds the catalog of {folder}. Try again.")
    broken = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
    if isinstance(error, sqlite3.Error) and code in broken:
        return damaged(folder, " ".join(str(error).split())[:200])
    cause = getattr(error, "strerror", None) or error
    return StorageError(f"can't use the index at {folder}: {cause}. Its last commit is intact.")
