"""Lost connections, forks, rights and passwords."""

import logging
import multiprocessing
import os
import socket
import traceback
from contextlib import ExitStack

import pytest

from cbir_faiss import CbirError, Index, StorageError

psycopg = pytest.importorskip("psycopg", reason='needs the "postgres" extra')
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@needs_fork
def test_forked_children_use_connections_of_their_own(url):
    published = Index.open(url)
    expected = {id: published.search(id=id) for id in published.ids()}

    def server_process():
        with published.snapshot() as snapshot:
            return snapshot.run("SELECT pg_backend_pid()").fetchone()

    def search_everything():
        assert all(published.search(id=id) == hits for id, hits in expected.items())

    def child():
        assert server_process() != before
        search_everything()

    before = server_process()
    children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(3)]
    for process in children:
        process.start()
    search_everything()
    for process in children:
        process.join()
    assert [process.exitcode for process in children] == [0, 0, 0]
    search_everything()


@needs_fork
def test_a_child_that_leaves_a_snapshot_does_not_end_its_parents(empty, url):
    published = Index.open(url)
    with ExitStack() as stack:
        snapshot = stack.enter_context(published.snapshot())
        child = multiprocessing.get_context("fork").Process(target=stack.close)
        child.start()
        child.join()
        empty.remove("0")
        empty.publish(url)
        assert child.exitcode == 0
        assert snapshot.ids(0, 1) == ["0"]


def test_a_user_who_owns_only_a_schema_can_publish(empty, url, new_database, role, run_sql):
    own = new_database()
    run_sql(f"CREATE SCHEMA {own.rpartition('=')[2]} AUTHORIZATION {role}")
    assert empty.publish(f"{own}&user={role}") == (10, 10, 0)
    with pytest.raises(StorageError, match="permission denied for schema"):
        Index.open(f"{url}&user={role}")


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
