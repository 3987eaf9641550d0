"""A published index, opened for searching. Safe to share between threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from cbir_faiss.backends.pool import Pool
from cbir_faiss.backends.postgres import schema, state
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.backends.postgres.snapshot import PostgresSnapshot
from cbir_faiss.errors import StorageError


class Database:
    """The back end for a postgresql:// URL."""

    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self._pool = Pool(self._connect)
        self._cache: state.SnapshotCache | None = None
        with self.snapshot():  # so that a wrong URL fails here, and not at the first search
            pass

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def snapshot(self) -> Iterator[PostgresSnapshot]:
        """Open a transaction on the latest publication. A connection that fails is dropped, never reused."""
        try:
            connection, commit = self._begin()
            try:
                cache = self._cache
                if not cache or cache.commit != commit:
                    cache = self._cache = state.read(connection, self._address)
                yield PostgresSnapshot(cache, connection)
            finally:
                self._end(connection)
        except psycopg.Error as error:
            raise self._address.failure(error) from None

    def _connect(self) -> Connection:
        connection = self._address.connect()
        try:
            if not schema.exists(connection, self._address):
                raise StorageError(f"no index in {self._address}. Copy one there with: cbir-faiss publish INDEX URL")
            self._address.enter_schema(connection)
            connection.execute("SET jit = off")  # compiling one of our queries takes longer than running it
        except BaseException:
            connection.close()
            raise
        return connection

    def _begin(self) -> tuple[Connection, str]:
        """Return a connection in a new read-only transaction, and the commit that it sees."""
        try:
            return self._begin_on(self._pool.take())
        except psycopg.OperationalError:  # if one idle connection is dead, the others probably are too
            self._pool.close()
            return self._begin_on(self._pool.take())

    def _begin_on(self, connection: Connection) -> tuple[Connection, str]:
        # With the schema named, a user who may not read it gets an error, and never another schema's index.
        select = f'SELECT version FROM "{self._address.schema}".{schema.STATE}'
        try:
            cursor = connection.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {select}", prepare=False)
            cursor.nextset()
            [(commit,)] = cursor.fetchall()
        except BaseException:
            self._pool.discard(connection)
            raise
        return connection, commit

    def _end(self, connection: Connection) -> None:
        """End the transaction, and keep the connection for the next one if it still works."""
        if not self._pool.owns(connection):  # this is a forked child, and the transaction is its parent's
            return
        try:
            connection.execute("ROLLBACK")
        except BaseException as error:
            self._pool.discard(connection)
            if not isinstance(error, psycopg.Error):
                raise
        else:
            self._pool.give_back(connection)
