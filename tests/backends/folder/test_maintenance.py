"""Compaction and retraining, which run beside the writers."""

import multiprocessing
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from cbir_faiss import Index
from cbir_faiss.ann.fast_scan import FastScanIndex
from cbir_faiss.backends.folder.numbering import Numbering
from tests.backends.folder.support import contents, in_child, maintain_often, make, put, seeds_at


def header_at(path):
    with Index.open(path) as index, index.store.snapshot() as snapshot:
        return snapshot.cache.header


@pytest.fixture
def index(tmp_path, monkeypatch):
    maintain_often(monkeypatch)
    with make(tmp_path / "index", *range(20)) as index:
        yield index


@pytest.fixture
def compaction(index, monkeypatch):
    """A compaction of the seeds 8 to 19, which is held at its training until `finish` is called."""
    training, may_go_on, train = threading.Event(), threading.Event(), FastScanIndex.train

    def wait_and_train(*arguments):
        training.set()
        assert may_go_on.wait(60)
        return train(*arguments)

    def finish():
        may_go_on.set()
        index.store.maintain()

    maintain_often(monkeypatch, in_thread=True)
    monkeypatch.setattr(FastScanIndex, "train", wait_and_train)
    index.remove_many(list("01234567"))
    assert training.wait(60)
    yield SimpleNamespace(finish=finish)
    may_go_on.set()


def test_writes_and_searches_go_on_during_a_compaction_and_none_is_lost(index, compaction):
    path = index.store.path
    put(index, 20, 21)
    in_child(lambda: put(Index.open(path), 9))
    index.remove("20")
    index.update_metadata("10", {"sold": True})
    before = header_at(path)
    assert (before.slots, before.ann.covered, len(contents(index))) == (23, 20, 13)
    compaction.finish()
    after = header_at(path)
    assert (after.slots, after.ann.covered, after.preparing) == (15, 12, None)
    assert seeds_at(path) == [*range(8, 20), 21]
    assert [hit.id for hit in index.search(id="21", where={"sold": True})] == ["10"]
    assert [file.name for file in path.glob("*.rows")] == [after.rows_file]


def test_a_compaction_gives_way_to_a_change_of_descriptors(index, compaction):
    index.add_vectors("mine", np.eye(12))
    compaction.finish()
    assert index.features(index.ids()[3])["mine"].argmax() == 3
    assert seeds_at(index.store.path) == list(range(8, 20))
    assert len(list(index.store.path.glob("*.rows"))) == 1


@pytest.mark.parametrize("copy", [lambda index, to: index.store.backup(to), lambda index, to: make(to, *range(8, 20))])
def test_a_compaction_leaves_an_index_that_was_swapped_in_alone(index, compaction, tmp_path, monkeypatch, copy):
    with monkeypatch.context() as patch:
        patch.setattr("cbir_faiss.backends.folder.maintenance.is_due", lambda *_: False)
        copy(index, tmp_path / "new")
        with Index.open(tmp_path / "new") as new:
            put(new, 30)
    put(index, 40)
    index.store.path.rename(tmp_path / "old")
    (tmp_path / "new").rename(index.store.path)
    compaction.finish()
    index.close()
    assert seeds_at(index.store.path) == [*range(8, 20), 30]
    assert seeds_at(tmp_path / "old") == [*range(8, 20), 40]


def test_a_program_that_just_ends_leaves_current_faiss_files(index, monkeypatch):
    maintain_often(monkeypatch, in_thread=True)
    process = multiprocessing.get_context("fork").Process(target=put, args=[index, *range(20, 40)])
    process.start()
    process.join()
    assert header_at(index.store.path).ann.covered == 40


def test_compaction_waits_for_room_on_the_disk(index, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
        index.remove_many(list("01234567"))
        assert header_at(index.store.path).slots == 20
    index.remove("8")
    assert header_at(index.store.path).slots == 11


def test_serial_numbers_and_slots_map_to_each_other():
    numbering = Numbering(kept=np.array([1, 4, 5]), dropped=4)
    assert numbering.slots(np.arange(9)).tolist() == [-1, 0, -1, -1, 1, 2, -1, 3, 4]
    assert numbering.serials(np.arange(5)).tolist() == [1, 4, 5, 7, 8]
    emptied = Numbering(kept=np.array([], np.int64), dropped=2)
    assert (emptied.slots(np.arange(4)).tolist(), emptied.serials(np.arange(2)).tolist()) == ([-1, -1, 0, 1], [2, 3])
