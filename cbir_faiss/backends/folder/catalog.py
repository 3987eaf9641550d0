"""The SQLite catalog, where a change commits: its header, and the errors that reading it can give."""

import sqlite3
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from pydantic_core import from_json

from cbir_faiss.backends.folder.entry import digest
from cbir_faiss.backends.folder.header import FolderHeader
from cbir_faiss.backends.folder.schema import APPLICATION, FORMAT, SCHEMA
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.errors import CbirError, DamagedIndexError, IndexBusyError, StorageError

CATALOG = "catalog.sqlite"
WAL = f"{CATALOG}-wal"
LOGS = (WAL, f"{CATALOG}-shm")
JOURNAL = f"{CATALOG}-journal"  # SQLite has one only while the catalog is being made
ANCESTORS = 16

RECORD = "images.id, width, height, metadata"
FILE = "prefix, path, size, stamp, digest"

DISK_ERRORS = (sqlite3.Error, OSError)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


def create(connection: sqlite3.Connection, header: FolderHeader) -> None:
    """Make the tables of an empty index."""
    connection.executescript(f"PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; BEGIN; {SCHEMA}")
    write_header(connection, header)
    connection.execute("COMMIT")


def is_blank(connection: sqlite3.Connection) -> bool:
    """Tell whether the catalog has no tables yet."""
    return connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def check_format(connection: sqlite3.Connection, folder: Path) -> None:
    """Raise StorageError unless this release can read the catalog."""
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
    """Return the header of the commit that the connection sees."""
    check_format(connection, folder)
    stored, body = connection.execute("SELECT version, CAST(body AS BLOB) FROM state").fetchone() or (b"", b"")
    if stored != digest(body or b""):
        raise damaged(folder, "its settings are altered")
    try:
        return FolderHeader.model_validate_json(body)
    except ValidationError:  # it matches its digest, so some release wrote it like this
        raise StorageError(
            f"the index at {folder} has settings that this release doesn't know. Upgrade cbir-faiss."
        ) from None


def write_header(connection: sqlite3.Connection, header: FolderHeader) -> None:
    """Store the header as that of a new commit."""
    header.ancestors = [header.commit, *header.ancestors][:ANCESTORS]
    header.commit = fresh_name()
    body = header.model_dump_json()
    connection.execute("DELETE FROM state")
    connection.execute("INSERT INTO state VALUES (?, ?)", (digest(body.encode()), body))


def slot_column(select: str) -> str:
    """Wrap a SELECT of `slot` for `as_array`. One string crosses into Python far faster than a tuple for each row."""
    return f"SELECT json_group_array(slot) FROM ({select})"


def as_array(result: Iterable[tuple[str]]) -> NDArray[np.int64]:
    """Return the numbers that a `slot_column` statement found."""
    [(text,)] = result
    return np.array(from_json(text), np.int64)


def damaged(folder: Path, cause: str) -> DamagedIndexError:
    """Return the error for damage that only a backup or a new build can mend."""
    return DamagedIndexError(f"the index at {folder} is damaged: {cause}. Restore it from a copy, or build a new one.")


def error_code(error: BaseException) -> int | None:
    """Return SQLite's primary code for one of its errors. Text that isn't UTF-8 has none, and counts as corrupt."""
    return (
        getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF if isinstance(error, sqlite3.Error) else None
    )


def translate(error: BaseException, folder: Path) -> CbirError:
    """Return our own error for a failure of SQLite or the disk."""
    if error_code(error) == sqlite3.SQLITE_BUSY:
        return IndexBusyError(f"another program holds the catalog of {folder}. Try again.")
    if error_code(error) in _DAMAGE_CODES:
        return damaged(folder, " ".join(str(error).split())[:200])
    cause = getattr(error, "strerror", None) or error
    return StorageError(f"can't use the index at {folder}: {cause}. Its last commit is intact.")


@contextmanager
def translated(folder: Path) -> Iterator[None]:
    """Translate the failures of a block in which none of the caller's code runs."""
    try:
        yield
    except DISK_ERRORS as error:
        raise translate(error, folder) from error


def raised_by_backend(frames: TracebackType | None) -> bool:
    """Tell an error of the index from one of the caller's own files or database, such as a generator's.

    The back end never calls the caller's code. So an error is the index's if the last frame of this package that it
    passed through belongs to the back end.
    """
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(frames)]
    ours = [module for module in modules if module.startswith("cbir_faiss.")]
    return bool(ours) and ours[-1].startswith("cbir_faiss.backends.")
