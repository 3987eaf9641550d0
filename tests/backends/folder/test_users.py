"""An index that several users share. Only root can become them."""

import os
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from cbir_faiss import Index, StorageError
from tests.backends.folder.support import (
    child,
    contents,
    in_child,
    keep_changing,
    maintain_often,
    make,
    put,
    seeds_at,
)

pytestmark = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root, to act as other users")


class User(NamedTuple):
    id: int
    groups: list[int]


TEAM = 60_000
OWNER, COLLEAGUE, STRANGER = User(60_001, [TEAM]), User(60_002, [TEAM]), User(60_003, [])


@pytest.fixture
def home(monkeypatch):
    """A folder that all can reach, as pytest's own is private."""
    maintain_often(monkeypatch)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        with make(Path(name, "warm-up"), *range(16)) as index:  # the other users may be unable to import anything
            put(index, *range(16, 20))
            contents(index)
        yield Path(name)


def share(path, file_mode=0o644):
    """Give an index to its owner, in a folder that the team can write to."""
    for each in (path, *path.iterdir()):
        os.chown(each, OWNER.id, TEAM)
        each.chmod(0o775 if each.is_dir() else file_mode)
    return path


@pytest.fixture(params=["with logs", "without logs"])
def path(home, request):
    make(home / "index", 1, 2).close()
    for log in (home / "index").glob("catalog.sqlite-*") if request.param == "without logs" else ():
        log.unlink()
    return share(home / "index")


def add(path, *seeds):
    with Index.open(path) as index:
        put(index, *seeds)


def files(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


@pytest.mark.parametrize("reader", [COLLEAGUE, STRANGER], ids=["colleague", "stranger"])
def test_a_reader_changes_nothing_and_is_told_so(path, reader):
    def read_and_try_to_write():
        with pytest.raises(StorageError, match="only read"):
            add(path, 3)
        return seeds_at(path)

    before = files(path)
    assert in_child(read_and_try_to_write, user=reader) == [1, 2]
    assert files(path) == before
    in_child(add, path, 4, user=OWNER)


def test_a_read_only_format_1_index_opens_as_it_is(home):
    path = share(shutil.copytree(Path(__file__).with_name("format-1") / "index", home / "index"))
    before = files(path)
    assert in_child(lambda: Index.open(path).ids(), user=COLLEAGUE) == ["a.png", "added", "sub/b.png", "sub/é.png"]
    assert in_child(lambda: Index.open(path).verify().problems, user=STRANGER) == []
    assert files(path) == before


def test_a_readers_searches_never_fail_beside_a_writer(path):
    def read():
        index, newest, deadline = Index.open(path), 0, time.monotonic() + 100
        query = index.features("1")
        while newest < 120 and time.monotonic() < deadline:
            newest = max(hit.metadata["seed"] for hit in index.search(query, k=30))
        return newest

    with child(read, user=STRANGER) as newest, child(keep_changing, path, user=OWNER):
        assert newest() >= 120


def test_a_readers_snapshot_keeps_its_commit_while_the_owner_writes(path):
    (begun, begin), (written, write) = os.pipe(), os.pipe()

    def read():
        with Index.open(path).snapshot() as snapshot:
            os.write(begin, b".")
            os.read(written, 1)
            return snapshot.ids(0, 100)

    with child(read, user=STRANGER) as ids:
        os.read(begun, 1)
        in_child(add, path, *range(3, 30), user=OWNER)
        os.write(write, b".")
        assert ids() == ["1", "2"]


@pytest.mark.parametrize("writer", [COLLEAGUE, None], ids=["colleague", "root"])
def test_another_writers_new_files_stay_open_to_the_owner(path, writer):
    (share(path, 0o664 if writer else 0o644) / "writer.lock").unlink()
    in_child(add, path, 1, 2, 3, 4, user=writer)  # which compacts, and makes FAISS files
    in_child(add, path, 1, 2, 5, user=OWNER)
    assert in_child(seeds_at, path, user=STRANGER) == [1, 2, 3, 4, 5]


def test_logs_that_another_program_left_do_not_lock_the_owner_out(path):
    in_child(lambda: sqlite3.connect(path / "catalog.sqlite").execute("SELECT 1 FROM state").fetchall(), user=COLLEAGUE)
    in_child(add, path, 3, user=OWNER)
    assert seeds_at(path) == [1, 2, 3]
