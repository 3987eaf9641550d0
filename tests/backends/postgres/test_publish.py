"""What is particular to the database. The ranking tests run against it too."""

import logging
import socket
import traceback

import pytest

from cbir_faiss import CbirError, Index, InputError, StorageError
from tests.support import picture

psycopg = pytest.importorskip("psycopg", reason='needs the "postgres" extra')


@pytest.fixture
def url(empty, new_database):
    empty.add_many((str(number), picture(number), {"n": number}) for number in range(10))
    url = new_database()
    assert empty.publish(url) == (10, 10, 0)
    return url


def test_later_publications_copy_only_changes(empty, url):
    published = Index.open(url)
    assert empty.publish(url) == (10, 0, 0)
    empty.remove_many(list("0123"))  # enough to renumber the local slots
    empty.add("4", picture(40), {"n": 40})
    empty.add("new", picture(41))
    empty.save_preset("mine", weights={"moments-b": 1})
    assert len(published) == 10
    assert empty.publish(url) == (7, 2, 5)
    assert published.info() == empty.info()
    assert published.search(picture(40), where={"n": {"gt": 0}}) == empty.search(picture(40), where={"n": {"gt": 0}})
    assert published.thumbnail("new") == empty.thumbnail("new")


def test_a_new_descriptor_is_published(empty, url):
    published = Index.open(url)
    empty.add_vectors("mine", [[number, 1] for number in range(10)])
    empty.publish(url)
    assert published.search(id="5", weights={"mine": 1}) == empty.search(id="5", weights={"mine": 1})


def test_a_failed_publication_changes_nothing(empty, url, monkeypatch):
    from cbir_faiss.backends.postgres import schema

    def fail(*_):
        raise psycopg.OperationalError("the disk is full")

    empty.remove("0")
    monkeypatch.setattr(schema, "write", fail)
    with pytest.raises(StorageError, match="disk is full"):
        empty.publish(url)
    assert "0" in Index.open(url)


def test_a_published_index_is_read_only_and_an_absent_one_is_named(url, new_database):
    with pytest.raises(InputError, match="read-only"):
        Index.open(url).remove("0")
    with pytest.raises(StorageError, match="no index in the database"):
        Index.open(new_database())


def test_a_lost_connection_gives_an_error_and_then_recovers(url):
    published = Index.open(f"{url}&application_name=doomed")

    def drop_connections():
        with psycopg.connect(url.partition("?")[0]) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'doomed'"
            )

    with pytest.raises(StorageError, match="can't use the database"), published.snapshot() as snapshot:
        drop_connections()
        snapshot.find(["0"])
    assert len(published.search(id="0")) == 9
    drop_connections()  # while idle, which nobody need notice
    assert len(published.search(id="0")) == 9


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql+psycopg://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/x@127.0.0.1:{port}/db",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/db",
        "postgresql://me:hunter2@127.0.0.1:{port}/db?nonsense=1",
    ],
)
def test_passwords_reach_no_error_or_log(empty, template, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as refusing:  # bound, but not listening
        refusing.bind(("127.0.0.1", 0))
        url = template.format(port=refusing.getsockname()[1])
        for use in (Index.open, empty.publish):
            with pytest.raises(CbirError) as caught:
                use(url)
            assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text
