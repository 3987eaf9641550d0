"""An open index follows its path, whatever is done to the folder."""

import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from cbir_faiss import Index, IndexBusyError, StorageError
from cbir_faiss.backends.folder import following, sweeping
from tests.backends.folder.support import contents, in_child, make, put, seeds_at, small_picture
from tests.backends.folder.swaps import move, overwrite, overwrite_without_logs, rebuild, rename_each_file, repoint

swaps = pytest.mark.parametrize("swap", [rebuild, move, repoint, overwrite, rename_each_file, overwrite_without_logs])


@pytest.fixture
def path(tmp_path):
    """A link to an index of the seeds 1 to 3."""
    make(tmp_path / "old", 1, 2, 3).close()
    (tmp_path / "current").symlink_to(tmp_path / "old")
    return tmp_path / "current"


@pytest.fixture(params=["another index", "a copy that has diverged"])
def new(request, path, tmp_path):
    """An index of the seeds 1 to 3 and 10 to 19."""
    if request.param == "another index":
        make(tmp_path / "new", 3, 2, 1).close()
    else:
        shutil.copytree(path, tmp_path / "new")
    with Index.open(tmp_path / "new") as index:
        put(index, *range(10, 20))
    return tmp_path / "new"


NEW = [1, 2, 3, *range(10, 20)]


@swaps
def test_searches_and_writes_go_to_the_index_that_is_there_now(path, new, swap):
    reader, writer = Index.open(path), Index.open(path)
    put(writer, 4)
    assert sorted(contents(reader).values()) == [1, 2, 3, 4]
    swap(path, new)
    put(writer, 5)
    assert sorted(contents(reader).values()) == in_child(seeds_at, path) == sorted([*NEW, 5])


@swaps
def test_a_write_that_a_swap_interrupts_is_refused_and_harms_neither_index(path, new, swap):
    def items():
        yield "4", small_picture(4), {"seed": 4}
        swap(path, new)

    index = Index.open(path)
    with pytest.raises(IndexBusyError, match="replaced during this write"):
        index.add_many(items())
    assert sorted(contents(index).values()) == NEW
    index.close()
    assert seeds_at(path) == NEW
    if swap in (move, repoint):
        assert seeds_at(path.with_name("moved" if swap is move else "old")) == [1, 2, 3]


def test_a_swap_just_before_a_deletion_does_not_redirect_it(path, tmp_path, monkeypatch):
    index, stamp_of = Index.open(path), sweeping.stamp_of
    shutil.copytree(path, tmp_path / "copy")  # its rows file has the name that compaction is about to delete

    def check_and_swap(*arguments):
        stamp = stamp_of(*arguments)
        move(path, tmp_path / "copy")
        return stamp

    monkeypatch.setattr(sweeping, "stamp_of", check_and_swap)
    index.remove_many(["1", "2"])
    assert (seeds_at(path), seeds_at(tmp_path / "moved")) == ([1, 2, 3], [3])


def test_a_restored_copy_with_other_removals_is_not_taken_for_a_later_commit(tmp_path):
    index = make(tmp_path / "index", *range(10))
    with Index.open(shutil.copytree(tmp_path / "index", tmp_path / "copy")) as copy:
        copy.remove_many(["5", "6"])
    index.remove("1")
    assert len(contents(index)) == 9
    overwrite(tmp_path / "index", tmp_path / "copy")
    assert sorted(contents(index).values()) == [0, 1, 2, 3, 4, 7, 8, 9]


def test_a_relative_path_keeps_its_meaning_after_a_change_of_directory(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index = Index.open("current")
    make(tmp_path / "elsewhere/current", 7).close()
    monkeypatch.chdir("elsewhere")
    put(index, 4)
    assert (seeds_at(path), seeds_at(Path("current"))) == ([1, 2, 3, 4], [7])


def test_a_path_with_no_index_gives_an_error_until_one_is_back(tmp_path, monkeypatch):
    monkeypatch.setattr(following, "SWAP_SECONDS", 0)
    index = make(tmp_path / "index", 1)
    shutil.rmtree(tmp_path / "index")
    for use in (len, lambda index: put(index, 2)):
        with pytest.raises(StorageError, match="no index at"):
            use(index)
    assert not (tmp_path / "index").exists()
    make(tmp_path / "index", 3).close()
    assert index.ids() == ["3"]


def test_a_search_between_the_two_renames_of_a_swap_waits_for_the_second(tmp_path, monkeypatch):
    index = make(tmp_path / "index", 1)
    make(tmp_path / "new", 2).close()
    (tmp_path / "index").rename(tmp_path / "old")
    monkeypatch.setattr(time, "sleep", lambda _: (tmp_path / "new").rename(tmp_path / "index"))
    assert index.ids() == ["2"]


def test_a_writer_that_waits_for_the_lock_writes_to_the_index_that_replaces_its_own(path, tmp_path):
    make(tmp_path / "new", 7).close()
    with Index.open(tmp_path / "old").store.writing():
        waiting = threading.Thread(target=put, args=[Index.open(path), 4])
        waiting.start()
        repoint(path, tmp_path / "new")
        waiting.join()
    assert (seeds_at(tmp_path / "old"), seeds_at(path)) == ([1, 2, 3], [4, 7])


def test_copying_an_open_index_loses_nothing(tmp_path):
    """Copying drops this process's POSIX locks, by which SQLite would tell another that the logs are in use."""
    path, index = tmp_path / "index", make(tmp_path / "index", 1)
    len(index)
    shutil.copytree(path, tmp_path / "copy")
    logs = {file: file.stat().st_ino for file in path.glob("catalog.sqlite-*")}
    script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('SELECT * FROM state'); c.close()"
    if sys.platform == "linux":  # elsewhere, only our own programs leave the logs alone
        subprocess.run([sys.executable, "-c", script, path / "catalog.sqlite"], check=True)
    assert len(logs) == 2 and logs == {file: file.stat().st_ino for file in logs}
    put(index, 2)
    in_child(lambda: put(Index.open(path), 3))
    put(index, 4)
    assert (seeds_at(path), seeds_at(tmp_path / "copy")) == ([1, 2, 3, 4], [1])
