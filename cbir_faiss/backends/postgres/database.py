"""A published index, opened for searching. Safe to share between threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from cbir_faiss.backends.pool import Pool
from cbir_faiss.backends.postgres import schema
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.backends.postgres.snapshot import PostgresSnapshot
from cbir_faiss.errors import StorageError

BEGIN = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT version FROM {schema.STATE}"


class Database:
    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self._pool = Pool(self._connect)
        self._cache: schema.SnapshotCache | None = None
        with self.snapshot():
            pass

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def snapshot(self) -> Iterator[PostgresSnapshot]:
        """Open a transaction on the latest publication. A connection that fails is dropped, never reused."""
        try:
            connection, name = self._begin()
            try:
                cache = self._cache
                if not cache or cache.commit != name:
                    cache = self._cache = schema.read(connection, self._address)
                assert cache
                yield PostgresSnapshot(cache, connection)
            finally:
                try:
                    connection.execute("ROLLBACK")
                    self._pool.give_back(connection)
                except psycopg.Error:
                    connection.close()
        except psycopg.Error as error:
            raise self._address.failure(error) from None

    def _connect(self) -> Connection:
        connection = self._address.connect()
        if not schema.exists(connection, self._address):
            connection.close()
            raise StorageError(f"no index in {self._address}. Copy one there with: cbir-faiss publish INDEX URL")
        return connection

    def _begin(self) -> tuple[Connection, str]:
        try:
            return _start_transaction(self._pool.take())
        except psycopg.OperationalError:  # if one idle connection has gone stale, they all may have
            self._pool.close()
            return _start_transaction(self._pool.take())


def _start_transaction(connection: Connection) -> tuple[Connection, str]:
    try:
        cursor = connection.execute(BEGIN, prepare=False)
        cursor.nextset()
        [(commit,)] = cursor.fetchall()
    except BaseException:
        connection.close()
        raise
    return connection, commit
