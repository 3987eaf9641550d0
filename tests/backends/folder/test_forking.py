"""An open index in a process that forks."""

import os
import subprocess
import sys
import threading
import time

from cbir_faiss import Index
from cbir_faiss.backends import pool
from cbir_faiss.backends.folder.lock import Lock
from tests.backends.folder.support import child, contents, in_child, make, put, seeds_at, small_picture


def test_an_open_index_works_after_a_fork(library):
    script = """
import os, signal, sys
from cbir_faiss import Index
index = Index.open(sys.argv[1])
first, *others = index.ids(limit=9)
expected = index.search(id=first, relevant=others)  # several queries at once, so OpenMP starts
if os.fork() == 0:
    signal.alarm(20)
    os._exit(index.search(id=first, relevant=others)[0].id != expected[0].id)
sys.exit(os.wait()[1] != 0)
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script, library.store.folder], check=True, env=environment)


def test_a_fork_waits_for_other_threads_to_finish_with_their_connections(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "FORK_WAIT_SECONDS", 60)
    index, writing = make(tmp_path, 1), threading.Event()

    def items():
        writing.set()
        time.sleep(0.05)
        yield "2", small_picture(2), {"seed": 2}

    thread = threading.Thread(target=index.add_many, args=[items()])
    thread.start()
    writing.wait()
    assert in_child(lambda: put(index, 3) or index.ids()) == ["1", "2", "3"]
    thread.join()


def test_a_child_of_a_fork_inside_a_snapshot_keeps_its_own_commit(tmp_path):
    """SQLite believes that the child holds the parent's read lock, so it takes none."""
    index, (begun, begin), (written, write) = make(tmp_path, 1), os.pipe(), os.pipe()

    def read():
        with index.snapshot() as snapshot:
            os.write(begin, b".")
            os.read(written, 1)
            return snapshot.ids(0, 100)

    reading = index.snapshot()
    reading.__enter__()
    with child(read) as ids:
        os.read(begun, 1)
        reading.__exit__(None, None, None)
        put(index, 2)
        os.write(write, b".")
        assert ids() == ["1"]


def test_a_child_that_unwinds_its_parents_write_leaves_that_write_alone(tmp_path):
    make(tmp_path, 1).close()
    script = """
import os, sys
from cbir_faiss import Index
with Index.open(sys.argv[1]).store.writing() as writer:
    writer.connection.execute("PRAGMA cache_size = 1")  # so that the transaction spills into the shared log
    entry = writer.get("1")
    for number in range(200):
        writer.put(entry._replace(record=entry.record._replace(id=f"copy{number}")))
    if os.fork() == 0:
        sys.exit()
    os.wait()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    index = Index.open(tmp_path)
    assert (len(index), index.verify().problems) == (201, [])


def test_a_lock_is_freed_even_if_a_fork_has_copied_its_handle(tmp_path):
    lock = Lock.try_file(tmp_path / "lock")
    with os.fdopen(os.dup(lock.handle)):
        lock.close()
        again = Lock.try_file(tmp_path / "lock")
        assert again
        again.close()


def test_a_child_that_outlives_a_write_does_not_keep_its_lock(tmp_path):
    index = make(tmp_path, 1)
    writing = index.store.writing()
    writing.__enter__()
    with child(time.sleep, 100):
        writing.__exit__(None, None, None)
        put(index, 2)
    assert sorted(contents(index).values()) == seeds_at(tmp_path) == [1, 2]
