import os
import uuid

import pytest

from tests.support import picture


@pytest.fixture
def url(empty, new_database):
    """Where `empty` was published, once it had the images "0" to "9"."""
    empty.add_many((str(number), picture(number), {"n": number}) for number in range(10))
    url = new_database()
    assert empty.publish(url) == (10, 10, 0)
    return url


@pytest.fixture
def run_sql(new_database):
    """A function that runs statements at a URL, or on the test server's own database."""
    import psycopg

    def run(statements, url=os.environ["CBIR_FAISS_TEST_DATABASE"]):
        with psycopg.connect(url.partition("?")[0], autocommit=True, client_encoding="UTF8") as connection:
            connection.execute(statements)

    return run


@pytest.fixture
def own_database(run_sql):
    """A function that gives the URL of a new database on the test server, without pgvector."""
    names = []

    def make(encoding="UTF8"):
        names.append(f"test_{uuid.uuid4().hex}")
        run_sql(f"CREATE DATABASE {names[-1]} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
        return f"{os.environ['CBIR_FAISS_TEST_DATABASE'].rpartition('/')[0]}/{names[-1]}"

    yield make
    for name in names:
        run_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def role(run_sql):
    """The name of a new user with no rights, and no password."""
    name = f"test_{uuid.uuid4().hex}"
    run_sql(f"CREATE ROLE {name} LOGIN")
    yield name
    run_sql(f"DROP OWNED BY {name}; DROP ROLE {name}")
