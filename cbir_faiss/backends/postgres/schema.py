"""The tables of a published index, and how they are made and upgraded.

An image's slot is the checksum of its record and row. So a changed image gets a new slot, and the lowest
slots are a random sample of the images.
"""

from psycopg import sql

from cbir_faiss.backends import attributes
from cbir_faiss.backends.postgres.connection import UNICODE_ENCODINGS, Address, Connection, server_encoding
from cbir_faiss.errors import StorageError

FORMAT = 2
STATE = "cbir_state"

# The large toast_tuple_target keeps a vector in its row, where reading it takes no second look-up.
TABLES = f"""
CREATE TABLE {STATE} (format integer NOT NULL, version text NOT NULL, body text NOT NULL,
    projection bytea, budget bigint NOT NULL);
CREATE TABLE images (slot bigint PRIMARY KEY, id text COLLATE "C" NOT NULL UNIQUE, width integer NOT NULL,
    height integer NOT NULL, metadata text NOT NULL, words bytea NOT NULL) WITH (toast_tuple_target = 8160);
ALTER TABLE images ALTER words SET STORAGE EXTERNAL;
CREATE TABLE thumbnails (slot bigint PRIMARY KEY, jpeg bytea NOT NULL);
"""
ATTRIBUTE_TABLE = """
CREATE TABLE {table} (key text COLLATE "C", value {kind}, slot bigint, PRIMARY KEY (key, value, slot));
CREATE INDEX ON {table} (slot);
"""
POINT_TABLE = """
CREATE TABLE ivf_points (slot bigint, list integer, point halfvec NOT NULL, PRIMARY KEY (slot, list))
    WITH (toast_tuple_target = 8160);
CREATE INDEX ON ivf_points (list);
"""


def exists(connection: Connection, address: Address) -> bool:
    """Return whether an index was published at the address."""
    found = connection.execute(
        "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = %s", [address.schema, STATE]
    )
    return found.fetchone() is not None


def prepare(connection: Connection, address: Address) -> None:
    """Install pgvector if need be, and enter our schema. Raise StorageError if the database can't hold an index."""
    if (encoding := server_encoding(connection)) not in UNICODE_ENCODINGS:
        raise StorageError(
            f"{address} has the encoding {encoding}, which can't hold every id. "
            "Publish to a database that was created with ENCODING 'UTF8'."
        )
    # Before we enter our schema, so that dropping that schema won't take the extension from other users.
    connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    address.enter_schema(connection)
    [(version, home, usable, has_halfvec)] = connection.execute(
        "SELECT extversion, extnamespace::regnamespace::text, has_schema_privilege(extnamespace, 'USAGE'), "
        "to_regtype('halfvec') IS NOT NULL FROM pg_extension WHERE extname = 'vector'"
    )
    if not usable:
        raise StorageError(f"can't use {address}: this user needs USAGE on the schema {home}, which holds pgvector.")
    if not has_halfvec:
        raise StorageError(
            f"{address} has pgvector {version}, and 0.7 or later is needed. "
            "Install that on the server, then run ALTER EXTENSION vector UPDATE."
        )


def create(connection: Connection, address: Address) -> None:
    """Make the empty tables, in a new or empty schema."""
    if connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = %s", [address.schema]).fetchone():
        raise StorageError(f"{address} holds other tables. Add ?schema=NAME to the URL to use a new schema.")
    # IF NOT EXISTS would ask for the right to create schemas even when this one is there.
    if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [address.schema]).fetchone():
        connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(address.schema)))
    connection.execute(TABLES + POINT_TABLE)
    for table in attributes.TABLES:
        kind = "double precision" if table == "numbers" else 'text COLLATE "C"'
        connection.execute(ATTRIBUTE_TABLE.format(table=table, kind=kind))


def upgrade(connection: Connection) -> None:
    """Turn the tables of format 1 into those of format 2.

    Nothing is altered or dropped, as that would block searches until the whole publication is committed.
    """
    connection.execute(f"{POINT_TABLE} DELETE FROM points")
    readers = connection.execute(
        "SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
        "FROM pg_class, aclexplode(relacl) WHERE oid = 'points'::regclass AND privilege_type = 'SELECT'"
    )
    for (role,) in readers.fetchall():  # the server has quoted the names
        connection.execute(f"GRANT SELECT ON ivf_points TO {role}")
