"""Connecting by URL, with errors that never show the password."""

import re
from typing import Any, TypeAlias
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from cbir_faiss.errors import InputError, StorageError

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

DEFAULT_SCHEMA = "cbir_faiss"
# A server that vanishes is noticed within about half a minute.
PATIENCE = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}


class Address:
    """A libpq URL, whose extra parameter `schema` lets one database hold several indexes."""

    def __init__(self, url: str) -> None:
        base, _, query = url.partition("?")
        pairs = query.split("&") if query else []
        schemas = [unquote(pair.removeprefix("schema=")) for pair in pairs if pair.startswith("schema=")]
        rest = "&".join(pair for pair in pairs if not pair.startswith("schema="))
        try:
            # With a stray @, / or ? in it, part of the password would pass for a host, and be shown.
            if not re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@]*", url):
                raise psycopg.ProgrammingError
            self._options: dict[str, Any] = PATIENCE | conninfo_to_dict(f"{base}?{rest}" if rest else base)
        except psycopg.Error:
            raise InputError(
                "the database URL must look like postgresql://user:password@host:5432/database, "
                "with any @, /, ? or % in its values percent-encoded."
            ) from None
        self.schema = schemas[-1] if schemas else DEFAULT_SCHEMA
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InputError("a schema's name is lower-case letters, digits and underscores.")

    def __str__(self) -> str:
        place = f"{self._options.get('host', '')}/{self._options.get('dbname', '')}"
        return f"the database {place} (schema {self.schema})"

    def connect(self) -> Connection:
        connection = psycopg.connect(**self._options, autocommit=True)
        # The schema of pgvector's types stays on the path, behind ours.
        connection.execute(
            "SELECT set_config('search_path', quote_ident(%s) || ', ' || current_setting('search_path'), false)",
            [self.schema],
        )
        return connection

    def failure(self, error: psycopg.Error) -> StorageError:
        cause = str(error).strip().partition("\n")[0]
        message = f"can't use {self}: {cause}"
        password = self._options.get("password")
        return StorageError(message.replace(password, "***") if password else message)
