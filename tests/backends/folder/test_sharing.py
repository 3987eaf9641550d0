"""Readers beside a writer, across threads and processes."""

import os
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cbir_faiss import Index, IndexBusyError
from cbir_faiss.backends.folder import lock
from cbir_faiss.backends.folder.lock import WriteCancelledError, write_limits
from tests.backends.folder.support import SEEDS, child, keep_changing, maintain_often, make, put, small_picture
from tests.support import picture


def test_readers_never_see_a_mislabelled_image_while_another_process_writes(empty, tmp_path, monkeypatch):
    options = {"k": 100, "weights": {"kdeh-hue": 1, "moments-b": 1}}
    maintain_often(monkeypatch, in_thread=True)
    with make(tmp_path / "all", *range(SEEDS)) as every_picture:
        query = every_picture.features("0")
        true = {int(hit.id): hit.distance for hit in every_picture.search(query, **options)}

    def read(_):
        newest, deadline = 0, time.monotonic() + 100
        while newest < 150 and time.monotonic() < deadline:
            for hit in empty.search(query, **options):
                assert hit.distance == true[hit.metadata["seed"] % SEEDS]
                newest = max(newest, hit.metadata["seed"])
        return newest

    with child(keep_changing, empty.store.folder), ThreadPoolExecutor(2) as threads:
        assert min(threads.map(read, range(2))) >= 150


def test_writers_take_turns(empty):
    indexes = [empty, empty, Index.open(empty.store.folder)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: indexes[number % 3].add(str(number), picture(number)), range(40)))
    assert len(empty) == 40
    assert empty.verify().problems == []


def test_a_writer_that_waits_goes_before_one_that_comes_back(empty):
    with ThreadPoolExecutor(1) as threads:
        with empty.store.writing():
            waiting = threads.submit(put, empty, 1)
            while queued := lock.Lock.try_file(empty.store.path / lock.NEXT_WRITER_LOCK):
                queued.close()
                time.sleep(0.01)
        with empty.store.writing() as writer:
            assert writer.has("1")
        waiting.result()


def test_a_second_writer_is_told_who_holds_the_index(empty, monkeypatch):
    monkeypatch.setattr(lock, "WAIT_SECONDS", 0.05)
    other = Index.open(empty.store.folder)
    with empty.store.writing():
        with pytest.raises(IndexBusyError, match=f"process {os.getpid()}"):
            other.add("a", picture(0))
        assert other.search(picture(0)) == []


def test_a_reader_keeps_its_commit_through_a_compaction(empty):
    empty.add_many((str(number), picture(number)) for number in range(8))
    with empty.snapshot() as before:
        slots = before.find(["7"])
        row = before.read(slots).tolist()
        empty.remove_many(list("01234"))
        assert (before.records(slots)[0].id, before.read(slots).tolist(), before.total) == ("7", row, 8)
    assert empty.ids() == ["5", "6", "7"]


def test_a_write_waits_only_until_its_deadline_but_always_tries_once(empty):
    with empty.store.writing(), write_limits(time.monotonic()), pytest.raises(IndexBusyError):
        put(empty, 1)
    with write_limits(time.monotonic() - 5):
        put(empty, 2)
    assert empty.ids() == ["2"]


def test_a_cancelled_write_changes_nothing(empty):
    cancelled = threading.Event()

    def items():
        yield "a", picture(0)
        cancelled.set()

    with write_limits(time.monotonic() + 1000, cancelled):
        with pytest.raises(WriteCancelledError):
            empty.add_many(items())
        with empty.store.writing(), pytest.raises(WriteCancelledError):
            put(empty, 1)  # while it waits for the lock
    assert len(empty) == 0


def missing_table():
    yield "a", small_picture(1)
    yield from sqlite3.connect(":memory:").execute("SELECT * FROM products")


def missing_file():
    yield "a", small_picture(1)
    os.stat("no such file")  # noqa: PTH116


@pytest.mark.parametrize(
    ("items", "kind"), [(missing_table, sqlite3.OperationalError), (missing_file, FileNotFoundError)]
)
def test_the_callers_own_errors_arrive_unchanged(empty, items, kind):
    with pytest.raises(kind):
        empty.add_many(items())
    for block in (empty.snapshot, empty.store.writing):
        with pytest.raises(kind), block():
            list(items())
    assert len(empty) == 0
