"""The tables of a published index, and how they are made and upgraded.

An image's slot is the checksum of its record and row. So a changed image gets a new slot, and the lowest
slots are a random sample of the images.
"""

from psycopg import sql

from cbir_faiss.backends import attributes
from cbir_faiss.backends.postgres.connection import UNICODE_ENCODINGS, Address, Connection, server_encoding
from cbir_faiss.errors import StorageError

FORMAT = 3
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
LIST_TABLE = """
CREATE TABLE ivf_lists (part integer, list integer, slots bytea NOT NULL, codes bytea NOT NULL,
    PRIMARY KEY (part, list));
ALTER TABLE ivf_lists ALTER slots SET STORAGE EXTERNAL, ALTER codes SET STORAGE EXTERNAL;
"""
EARLIER_TABLES = {1: "points", 2: "ivf_points"}
"""What each earlier format has in place of `ivf_lists`."""


def exists(connection: Connection, address: Address) -> bool:
    """Return whether an index was published at the address."""
    found = connection.execute(
        "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = %s", [address.schema, STATE]
    )
    return found.fetchone() is not None


def prepare(connection: Connection, address: Address) -> None:
    """Enter our schema. Raise StorageError if the database can't hold an index."""
    if (encoding := server_encoding(connection)) not in UNICODE_ENCODINGS:
        raise StorageError(
            f"{address} has the encoding {encoding}, which can't hold every id. "
            "Publish to a database that was created with ENCODING 'UTF8'."
        )
    address.enter_schema(connection)


def create(connection: Connection, address: Address) -> None:
    """Make the empty tables, in a new or empty schema."""
    if connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = %s", [address.schema]).fetchone():
        raise StorageError(f"{address} holds other tables. Add ?schema=NAME to the URL to use a new schema.")
    # IF NOT EXISTS would ask for the right to create schemas even when this one is there.
    if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [address.schema]).fetchone():
        connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(address.schema)))
    connection.execute(TABLES + LIST_TABLE)
    for table in attributes.TABLES:
        kind = "double precision" if table == "numbers" else 'text COLLATE "C"'
        connection.execute(ATTRIBUTE_TABLE.format(table=table, kind=kind))


def upgrade(connection: Connection, format: int) -> None:
    """Turn the tables of an earlier format into today's.

    Nothing is altered or dropped, as that would block searches until the whole publication is committed.
    """
    earlier = EARLIER_TABLES[format]
    connection.execute(f"{LIST_TABLE} DELETE FROM {earlier}")
    readers = connection.execute(
        "SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
        "FROM pg_class, aclexplode(relacl) WHERE oid = %s::regclass AND privilege_type = 'SELECT'",
        [earlier],
    )
    for (role,) in readers.fetchall():  # the server has quoted the names
        connection.execute(f"GRANT SELECT ON ivf_lists TO {role}")
