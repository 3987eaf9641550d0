"""Connections to the catalog, and the care of SQLite's two log files.

SQLite deletes its logs, by name, when the last connection closes. That loses commits if it is wrong about being the
last, hits another index's logs after a swap, and leaves read-only users to make logs of their own. So the logs stay:
the last connection to close is always a read-only one, which can't delete them. Writers empty them instead.
"""

import os
import sqlite3
import struct
import sys
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path, PurePath
from urllib.parse import quote

from cbir_faiss.backends.folder.catalog import CATALOG, LOGS, WAL
from cbir_faiss.backends.folder.files import Stamp, copy_access, identity, stamp_of
from cbir_faiss.backends.folder.lock import may_checkpoint, postpone_checkpoints

BUSY_MILLISECONDS = 10_000
CHECKPOINT_MILLISECONDS = 10  # for searches that are under way to end
# The bytes on which every connection keeps a shared lock, as start and length: https://sqlite.org/walformat.html
IN_USE_BYTES = {CATALOG: (2**30 + 2, 510), f"{CATALOG}-shm": (128, 1)}


class Connection(sqlite3.Connection):
    """A connection, with whatever must last as long as it does."""

    reusable = True
    """False if it would miss later commits, or holds up checkpoints."""
    marks: "Sequence[_InUseMark]" = ()
    close_after: ExitStack

    def close(self) -> None:
        with self.close_after:
            super().close()
        self.marks = ()


def connect(folder: Path, options: str) -> Connection:
    """Open the catalog, with `options` as the query of SQLite's URI."""
    connection = sqlite3.connect(
        f"{file_uri(folder / CATALOG)}?{options}",
        timeout=BUSY_MILLISECONDS / 1000,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
        uri=True,
    )
    connection.close_after = ExitStack()
    return connection


def file_uri(path: PurePath) -> str:
    """Return a URI with no host name, as SQLite refuses the one that `Path.as_uri` gives a Windows network path."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), '/:')}"


def can_write(folder: Path) -> bool:
    """Tell whether this user may change the index."""
    return os.access(folder, os.W_OK) and os.access(folder / CATALOG, os.W_OK)


def connect_to_read(folder: Path, *, forked: bool = False) -> Connection:
    """Open a read-only connection. `forked` says that this process inherited one that was in use."""
    writable = can_write(folder)
    with ExitStack() as undo:
        # SQLite can't protect a reader that has no logs, and after a fork it counts the parent's locks as ours.
        unprotected = forked or (not writable and _lacks_logs(folder))
        if unprotected and (lock := postpone_checkpoints(folder)):
            undo.callback(lock.close)
        # Any logs that a read-only user made would lock the owner out.
        without_logs = unprotected and not writable and _lacks_logs(folder)
        connection = connect(folder, "immutable=1" if without_logs else "mode=ro")
        connection.reusable = not unprotected
        connection.close_after.push(undo.pop_all())
        undo.callback(connection.close)
        connection.execute("PRAGMA user_version")  # a first read, which opens the logs or makes them
        if writable:
            for name in LOGS:
                copy_access(folder / CATALOG, folder / name)
            connection.marks = _mark_in_use(folder)
        undo.pop_all()
    return connection


def connect_to_write(folder: Path) -> Connection:
    """Open a connection for the holder of the write lock."""
    _delete_foreign_logs(folder)
    with ExitStack() as undo:
        last_to_close = connect_to_read(folder)
        undo.callback(last_to_close.close)
        connection = connect(folder, "mode=rw")
        connection.close_after.push(undo.pop_all())
        undo.callback(connection.close)
        make_durable(connection)
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        undo.pop_all()
    return connection


def make_durable(connection: sqlite3.Connection) -> None:
    """Have each commit reach the disk before it returns. macOS needs the second setting."""
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")


def checkpoint(connection: sqlite3.Connection, folder: Path) -> None:
    """Move the log's commits into the main file and empty the log, unless a reader still needs it.

    An idle index then has an empty log, which could otherwise be replayed onto a catalog that is restored beside it.
    """
    with may_checkpoint(folder) as allowed:
        if allowed and has_log_content(folder):
            connection.execute(f"PRAGMA busy_timeout = {CHECKPOINT_MILLISECONDS}")
            try:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.execute(f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}")


def has_log_content(folder: Path) -> bool:
    """Tell whether the log holds anything since the last checkpoint."""
    with suppress(FileNotFoundError):
        return (folder / WAL).stat().st_size > 0
    return False


def _lacks_logs(folder: Path) -> bool:
    return not all((folder / name).exists() for name in LOGS) and not has_log_content(folder)


def _delete_foreign_logs(folder: Path) -> None:
    """Delete empty logs that a read-only user of another program left, as nobody else could write through them."""
    logs = [folder / name for name in LOGS]
    if any(log.exists() and not os.access(log, os.W_OK) for log in logs) and not has_log_content(folder):
        for log in logs:
            log.unlink(missing_ok=True)


class _InUseMark:
    """A second lock on the bytes by which SQLite tells other processes that a file is in use.

    A process loses SQLite's own locks when it closes any handle on the file, as copying the folder does. Another would
    then rebuild the logs under it. This lock belongs to one handle, so it stays. Only Linux has that kind.
    """

    def __init__(self, path: Path) -> None:
        import fcntl

        handle = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, handle).atexit = False
        request = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, *IN_USE_BYTES[path.name], 0)
        with suppress(OSError):  # some file systems lack it
            fcntl.fcntl(handle, fcntl.F_OFD_SETLK, request)


# All of a process's connections share one mark for each file, because closing a mark would drop their locks too.
_marks: "weakref.WeakValueDictionary[Stamp, _InUseMark]" = weakref.WeakValueDictionary()
_marking = threading.Lock()


def _mark_in_use(folder: Path) -> list[_InUseMark]:
    if sys.platform != "linux":
        return []
    marks = []
    with _marking:
        for name in IN_USE_BYTES:
            if key := identity(stamp_of(folder / name)):
                marks.append(_marks.get(key) or _marks.setdefault(key, _InUseMark(folder / name)))
    return marks
