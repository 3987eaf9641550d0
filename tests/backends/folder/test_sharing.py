"""Readers beside a writer, across threads and processes."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cbir_faiss import Index, IndexBusyError
from cbir_faiss.ann.fast_scan import FastScanIndex
from cbir_faiss.backends.folder import lock
from tests.support import picture


def test_readers_never_see_a_mislabelled_image_while_another_process_writes(empty):
    query = empty.extract(picture(0))

    def read():
        seen = {}
        while max(seen, default=0) < 300 and writer.poll() is None:
            for hit in empty.search(query, k=30, weights={"kdeh-hue": 1, "moments-b": 1}):
                assert seen.setdefault(hit.metadata["seed"], hit.distance) == hit.distance
        return seen

    command = [sys.executable, "-m", "tests.backends.folder.busy_writer", empty.store.folder, "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[3]) as writer:
        try:
            with ThreadPoolExecutor(3) as threads:
                results = [each.result() for each in [threads.submit(read) for _ in range(3)]]
        finally:
            writer.kill()
    empty.add_many((f"check{seed}", picture(seed)) for seed in results[0])
    true = {hit.id: hit.distance for hit in empty.search(query, k=1000, weights={"kdeh-hue": 1, "moments-b": 1})}
    assert max(results[0]) >= 300
    assert results[0] == {seed: true[f"check{seed}"] for seed in results[0]}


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


def test_writers_take_turns(empty):
    indexes = [empty, empty, Index.open(empty.store.folder)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: indexes[number % 3].add(str(number), picture(number)), range(40)))
    assert len(empty) == 40
    assert empty.verify().problems == []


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


def test_an_index_in_a_read_only_place_opens_and_writes_nothing(empty, monkeypatch):
    empty.add("a", picture(0))
    folder = empty.store.folder
    empty.close()
    before = sorted(folder.iterdir())
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    index = Index.open(folder)
    assert index.search(picture(0))[0].id == "a"
    assert sorted(folder.iterdir()) == before


def test_searches_keep_their_faiss_indexes_while_a_compaction_trains_new_ones(library, tmp_path, monkeypatch):
    index = Index.open(shutil.copytree(library.store.folder, tmp_path / "index"))
    seen, train = [], FastScanIndex.train

    def look_and_train(*arguments):
        with index.store.snapshot() as snapshot:
            seen.append((snapshot.total, snapshot.cache.ann is not None))
        return train(*arguments)

    monkeypatch.setattr(FastScanIndex, "train", look_and_train)
    index.remove_many(index.ids()[1200:])
    assert set(seen) == {(1200, True)}
    with index.store.snapshot() as snapshot:
        assert snapshot.cache.header.slots == snapshot.cache.ann.header.covered == 1200
    assert index.verify() == ([], [], [])
