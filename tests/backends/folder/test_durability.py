"""Kills, failed writes and full disks."""

import errno
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from cbir_faiss import Index, StorageError
from cbir_faiss.backends.folder import connections, maintenance
from tests.backends.folder.support import (
    change,
    child,
    contents,
    keep_changing,
    maintain_often,
    make,
    put,
    seeds_at,
    small_picture,
    state_after,
)
from tests.support import picture

KILLS = int(os.environ.get("CBIR_FAISS_KILLS", 12))


def test_a_change_that_returned_survives_a_kill(tmp_path, monkeypatch):
    path, chance, step = tmp_path / "index", random.Random(0), 8
    maintain_often(monkeypatch)
    with make(path) as index:
        for each in range(step):  # which also imports all that the children need
            change(index, each)
    watcher = Index.open(path)
    for kill in range(KILLS):
        reports, sender = os.pipe()
        with monkeypatch.context() as patch, os.fdopen(reports, "rb") as finished:
            maintain_often(patch, in_thread=kill % 2)
            with child(keep_changing, path, step, lambda _, sender=sender: os.write(sender, b".")):
                os.close(sender)
                step += len(finished.read(kill % 3))  # some kills land in the first write, which clears up
                time.sleep(chance.uniform(0, 0.1))
                len(watcher)
            step += len(finished.read())
        assert sorted(watcher.ids()) in (sorted(state_after(step)), sorted(state_after(step + 1)))
        with Index.open(path) as index:
            with index.store.transaction():  # the next writer settles a commit that was cut short
                pass
            found = contents(chance.choice([index, watcher]))
        assert found in (state_after(step), state_after(step + 1))  # the change under way is whole or absent
        step += found != state_after(step)

    change(watcher, step)
    with watcher.store.snapshot() as snapshot:
        header = snapshot.cache.header
    kept = {file.name[:16] for file in path.iterdir() if file.suffix in (".rows", ".faiss")}
    assert kept == {header.generation, header.ann.name}


def test_a_commit_that_a_killed_writer_never_announced_does_not_return_without_its_rows(tmp_path):
    """SQLite syncs a commit to its log, and then notes it in shared memory. This undoes the second step."""
    index, shared_memory = make(tmp_path, 1), tmp_path / "catalog.sqlite-shm"
    with index.snapshot():  # which keeps the log from being emptied or read afresh
        put(index, 2)
        with index.store.transaction() as writer:
            entry, before = writer.get("2"), shared_memory.read_bytes()
            writer.put(entry._replace(record=entry.record._replace(id="3")))
        with shared_memory.open("r+b") as file:
            file.write(before)
        with index.store.transaction() as writer:  # which cuts off the third row
            assert not writer.has("3")
    index.close()
    assert seeds_at(tmp_path) == [1, 2]


def test_a_killed_build_resumes_and_leaves_no_workers(library, tmp_path):
    photos = library.store.folder.parent / "photos"
    command = [sys.executable, "-m", "cbir_faiss_cli", "build", photos, "-o", tmp_path / "index", "--workers", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as build:
        while build.poll() is None:
            time.sleep(0.02)
            if any(tmp_path.glob("index/*.rows")) and len(Index.open(tmp_path / "index")):
                build.kill()
        build.communicate(timeout=30)  # the workers share the pipe, so this waits for them too
    committed = len(Index.open(tmp_path / "index"))
    index = Index.build(photos, tmp_path / "index")
    assert (index.report.unchanged, index.ids()) == (committed, library.ids())
    assert index.verify().problems == []


class Failing:
    """Counts the writes that reach the disk or the catalog, and fails the chosen one."""

    def __init__(self, patch, at):
        self.left = at
        failing = self

        class Connection(connections.Connection):
            def execute(self, statement, *values):
                if statement.startswith(("INSERT", "UPDATE", "DELETE", "COMMIT")):
                    error = sqlite3.OperationalError("database or disk is full")
                    error.sqlite_errorcode = sqlite3.SQLITE_FULL
                    failing.step(error)
                return super().execute(statement, *values)

        patch.setattr(connections, "Connection", Connection)
        for name in ("fsync", "replace"):
            patch.setattr(os, name, self.wrap(getattr(os, name)))

    def wrap(self, function):
        return lambda *arguments: self.step(OSError(errno.ENOSPC, "No space left on device")) or function(*arguments)

    def step(self, error):
        self.left -= 1
        if self.left == -1:
            raise error


def test_a_failure_at_each_step_of_a_commit_leaves_a_whole_state(tmp_path, monkeypatch):
    # So that the change is followed by a compaction and by new FAISS files.
    monkeypatch.setattr(maintenance, "MOST_REMOVED", 0)
    monkeypatch.setattr(maintenance, "FEWEST_INDEXED", 0)
    monkeypatch.setattr(maintenance, "LONGEST_TAIL", 0)
    make(tmp_path / "before", 1, 2).close()
    outcomes = set()
    for at in range(1000):
        with Index.open(shutil.copytree(tmp_path / "before", tmp_path / str(at))) as index:
            with monkeypatch.context() as patch:
                failing = Failing(patch, at)
                try:
                    index.add("1", small_picture(3), {"seed": 3})
                    expected = 3
                except StorageError as error:
                    assert "full" in str(error) or "No space" in str(error)
                    expected = 1
            outcomes.add((failing.left < 0, expected))
            assert contents(index) == {"1": expected, "2": 2}
            assert len(list(index.store.folder.glob("*.rows"))) == 1
            put(index, 4)
            assert contents(index) == {"1": expected, "2": 2, "4": 4}
        if (False, 3) in outcomes:
            break
    assert outcomes == {(True, 1), (True, 3), (False, 3)}


@contextmanager
def files_no_larger_than(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def sizes(folder):
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.suffix != ".lock"}


@pytest.mark.parametrize(
    "write",
    [
        lambda index: index.add_many((f"new{number}", picture(number)) for number in range(60)),
        lambda index: index.add_vectors("wide", np.ones((30, 4000))),
    ],
    ids=["more rows", "a new rows file"],
)
def test_a_write_that_runs_out_of_space_leaves_nothing_behind(tmp_path, write):
    index = make(tmp_path, *range(30))
    before = sizes(tmp_path)
    with files_no_larger_than(300_000), pytest.raises(StorageError, match="last commit is intact"):
        write(index)
    assert sizes(tmp_path) == before
    put(index, 30)
    assert seeds_at(tmp_path) == list(range(31))


def test_a_creation_that_was_cut_short_can_be_made_again(tmp_path):
    (tmp_path / "catalog.sqlite").touch()
    with pytest.raises(StorageError, match="no index at"):
        Index.open(tmp_path)
    assert contents(make(tmp_path, 1)) == {"1": 1}
