import errno
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from cbir_faiss import Index, StorageError
from cbir_faiss.backends.folder import connections, maintenance
from tests.backends.folder.busy_writer import change, state_after
from tests.support import SMALL, picture

KILLS = int(os.environ.get("CBIR_FAISS_KILLS", 6))


def contents(index):
    """Return each id's seed, once sure that it has that seed's picture."""
    seeds = {id: index.metadata(id)["seed"] for id in index.ids()}
    for id, seed in seeds.items():
        [hit] = index.search(picture(seed), k=1)
        assert (hit.id, hit.distance) == (id, 0)
    assert index.verify().problems == []
    return seeds


def test_a_change_that_returned_survives_a_kill(tmp_path):
    Index.create(tmp_path / "index", descriptors=SMALL).close()
    chance, step = random.Random(0), 0
    for _ in range(KILLS):
        command = [sys.executable, "-m", "tests.backends.folder.busy_writer", tmp_path / "index", str(step)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[3]) as writer:
            first = writer.stdout.readline()
            time.sleep(chance.uniform(0, 0.25))
            writer.kill()
            step = int((first + writer.stdout.read()).split()[-1]) + 1
        assert writer.returncode == -signal.SIGKILL
        with Index.open(tmp_path / "index") as index:
            found = contents(index)
        assert found in (state_after(step), state_after(step + 1))  # the change under way is whole or absent
        step += found != state_after(step)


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
    outcomes = set()
    for at in range(1000):
        with Index.create(tmp_path / str(at), descriptors=SMALL) as index:
            index.add_many((id, picture(seed), {"seed": seed}) for id, seed in (("a", 1), ("b", 2)))
        with monkeypatch.context() as patch, Index.open(tmp_path / str(at)) as index:
            failing = Failing(patch, at)
            try:
                index.add("a", picture(3), {"seed": 3})
                expected = 3
            except StorageError as error:
                assert "full" in str(error) or "No space" in str(error)
                expected = 1
            outcomes.add((failing.left < 0, expected))
            failing.left = -2
            assert contents(index) == {"a": expected, "b": 2}
            index.add("c", picture(4), {"seed": 4})
            assert contents(index) == {"a": expected, "b": 2, "c": 4}
        if (False, 3) in outcomes:
            break
    assert outcomes == {(True, 1), (True, 3), (False, 3)}


def test_a_real_write_error_leaves_the_last_commit(empty):
    for step in range(5):
        change(empty, step)
    before, limits = contents(empty), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(StorageError, match="last commit is intact"):
            empty.add_many((str(number), picture(number)) for number in range(100, 160))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(empty) == before
    empty.add("later", np.zeros((4, 4), np.uint8))
