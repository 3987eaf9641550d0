"""A published index, opened for searching. Safe to share between threads."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from cbir_faiss.backends.postgres import schema
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.backends.postgres.snapshot import PostgresSnapshot, Version
from cbir_faiss.errors import StorageError

BEGIN = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT version FROM {schema.STATE}"


class Database:
    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self._idle: list[Connection] = []
        self._version: Version | None = None
        with self.snapshot():
            pass

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def snapshot(self) -> Iterator[PostgresSnapshot]:
        """Lend a transaction on the latest publication. A connection that fails is dropped, never reused."""
        try:
            connection, name = self._begin()
            try:
                version = self._version
                if not version or version.published.version != name:
                    published = schema.read(connection, self._address)
                    assert published
                    version = self._version = Version(published)
                yield PostgresSnapshot(version, connection)
            finally:
                try:
                    connection.execute("ROLLBACK")
                    self._idle.append(connection)
                except psycopg.Error:
                    connection.close()
        except psycopg.Error as error:
            raise self._address.failure(error) from None

    def _begin(self) -> tuple[Connection, str]:
        while True:
            try:
                connection, fresh = self._idle.pop(), False
            except IndexError:
                connection, fresh = self._address.connect(), True
            try:
                if fresh and not schema.exists(connection, self._address):
                    raise StorageError(
                        f"no index in {self._address}. Copy one there with: cbir-faiss publish INDEX URL"
                    )
                cursor = connection.execute(BEGIN, prepare=False)
                cursor.nextset()
                [(name,)] = cursor.fetchall()
                return connection, name
            except BaseException as error:
                connection.close()
                if fresh or not isinstance(error, psycopg.OperationalError):  # an idle one may have gone stale
                    raise
