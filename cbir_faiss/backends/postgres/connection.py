"""Connecting by URL, with errors that never show the password."""

import re
from typing import Any, TypeAlias
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from cbir_faiss.errors import InputError, StorageError

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

DEFAULT_SCHEMA = "cbir_faiss"
# With these, a server that vanishes is noticed within about half a minute. The URL can override them.
TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
# A SQL_ASCII database gives back whatever bytes it was given, so it holds UTF-8 too.
UNICODE_ENCODINGS = ("UTF8", "SQL_ASCII")


class Address:
    """A libpq URL, whose extra parameter `schema` lets one database hold several indexes."""

    def __init__(self, url: str) -> None:
        base, _, query = url.partition("?")
        pairs = query.split("&") if query else []
        schemas = [unquote(pair.removeprefix("schema=")) for pair in pairs if pair.startswith("schema=")]
        rest = "&".join(pair for pair in pairs if not pair.startswith("schema="))
        try:
            # Otherwise part of a password with a bare @, / or ? would be read as the host, and shown in errors.
            if not re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@]*", url):
                raise psycopg.ProgrammingError
            self._options: dict[str, Any] = TIMEOUTS | conninfo_to_dict(f"{base}?{rest}" if rest else base)
        except psycopg.Error:
            raise InputError(
                "the database URL must look like postgresql://user:password@host:5432/database, "
                "with any @, /, ? or % in its values percent-encoded."
            ) from None
        self.schema = schemas[-1] if schemas else DEFAULT_SCHEMA
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InputError("the URL's schema must be up to 63 lower-case letters, digits and underscores.")

    def __str__(self) -> str:
        place = f"{self._options.get('host', '')}/{self._options.get('dbname', '')}"
        return f"the database {place} (schema {self.schema})"

    def connect(self, *, writable: bool = False) -> Connection:
        """Open a connection. Of several hosts, a `writable` one goes to the primary."""
        options: dict[str, Any] = self._options | {"client_encoding": "UTF8"}
        if writable:
            options["target_session_attrs"] = "read-write"
        return psycopg.connect(**options, autocommit=True)

    def enter_schema(self, connection: Connection) -> None:
        """Have the connection look for names in our schema, and then in pgvector's, which format 1 needs."""
        connection.execute(
            "SELECT set_config('search_path', concat_ws(', ', quote_ident(%s), "
            "(SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector')), false)",
            [self.schema],
        )

    def failure(self, error: psycopg.Error) -> StorageError:
        """Return our own error for one of the database's: one line, without the password."""
        cause = str(error).strip().partition("\n")[0]
        message = f"can't use {self}: {cause}"
        password = self._options.get("password")
        return StorageError(message.replace(password, "***") if password else message)


def server_encoding(connection: Connection) -> str | None:
    return connection.info.parameter_status("server_encoding")
