"""The read-only connections of this process to each catalog."""

import weakref
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cbir_faiss.backends.folder.connections import Connection, connect_to_read
from cbir_faiss.backends.folder.files import Stamp, identity
from cbir_faiss.backends.pool import Pool, inherited_connections


class Origin(NamedTuple):
    """Tells an index from a copy of it, even at the same path."""

    folder: Path
    catalog: Stamp
    """The identity of the catalog's file."""


class Readers(Pool[Connection]):
    """Connections that are good for as long as the catalog has one stamp.

    SQLite shares a catalog's logs among all of a process's connections, and reads them afresh only after the last has
    closed. So every `Store` of a folder uses the same pool, and a new stamp retires it for all of them.
    """

    def __init__(self, folder: Path, stamp: Stamp) -> None:
        super().__init__(partial(_connect, folder))
        self.folder = folder
        self.stamp: Stamp | None = stamp
        """None once they are retired."""
        self.origin = Origin(folder, identity(stamp))

    def release(self, connection: Connection) -> None:
        """End a connection's transaction, and keep it if it can be used again."""
        if not connection.reusable:
            self.discard(connection)
        elif self.owns(connection):
            if connection.in_transaction:
                connection.execute("ROLLBACK")  # rollback() would compile the statement anew each time
            self.give_back(connection)
            if self.stamp is None:
                self.close()

    def retire(self) -> None:
        """Close the idle connections now, and the others when they are released."""
        self.stamp = None
        self.close()


_by_folder: "weakref.WeakValueDictionary[Path, Readers]" = weakref.WeakValueDictionary()


def readers_of(folder: Path, stamp: Stamp) -> Readers:
    """Return the pool for the catalog in `folder`, which now has this stamp."""
    readers = _by_folder.get(folder)
    if readers is None or readers.stamp != stamp:
        retire_readers(folder)
        readers = _by_folder[folder] = Readers(folder, stamp)
    return readers


def retire_readers(folder: Path) -> None:
    """Have the next search of the folder open its files again."""
    if readers := _by_folder.get(folder):
        readers.retire()


def _connect(folder: Path) -> Connection:
    return connect_to_read(folder, forked=inherited_connections())
