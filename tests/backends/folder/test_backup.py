import errno
import os
import shutil
import stat

import pytest

from cbir_faiss import Index, StorageError
from cbir_faiss.backends.folder import backup
from tests.backends.folder.support import (
    change,
    child,
    contents,
    keep_changing,
    maintain_often,
    make,
    put,
    seeds_at,
    state_after,
)
from tests.support import SMALL


def test_a_backup_beside_a_writer_is_of_one_commit(empty, tmp_path, monkeypatch):
    maintain_often(monkeypatch)
    for step in range(6):
        change(empty, step)
    seen = set()
    with child(keep_changing, empty.store.folder, 6):
        while len(seen) < 6:
            shutil.rmtree(tmp_path / "copy", ignore_errors=True)
            total = empty.store.backup(tmp_path / "copy")
            with Index.open(tmp_path / "copy") as copy:
                found = contents(copy)
            last_put = max(found.values()) // 3
            assert found in (state_after(last_put + 1), state_after(last_put + 2)) and len(found) == total
            seen.add(last_put)


def test_a_backup_has_the_files_that_a_compaction_deletes_meanwhile(tmp_path, monkeypatch):
    maintain_often(monkeypatch)
    index, copy_files = make(tmp_path / "index", *range(8)), backup._copy_files
    monkeypatch.setattr(backup, "_copy_files", lambda *rest: index.remove_many(list("0123")) or copy_files(*rest))
    index.store.backup(tmp_path / "copy")
    assert Index.open(tmp_path / "copy").verify() == ([], [], [])
    assert (seeds_at(tmp_path / "copy"), seeds_at(tmp_path / "index")) == (list(range(8)), [4, 5, 6, 7])


def test_a_backup_finds_the_pictures_even_if_they_moved_with_the_index(photos, tmp_path):
    home = tmp_path / "home"
    Index.build(shutil.move(photos, home / "photos"), home / "index", descriptors=SMALL).close()
    index = Index.open(home.rename(tmp_path / "moved") / "index")
    index.store.backup(tmp_path / "far/away/copy")
    with Index.open(tmp_path / "far/away/copy").snapshot() as snapshot:
        assert snapshot.content("a/0.png") == (tmp_path / "moved/photos/a/0.png").read_bytes()


def test_a_backup_goes_only_to_a_new_or_empty_folder(tmp_path):
    index = make(tmp_path / "index", 1)
    (tmp_path / "full").mkdir()
    for taken in (tmp_path / "file", tmp_path / "full/file"):
        taken.write_text("mine")
    for name, cause in ("file", "exists"), ("full", "exists"), ("index", "exists"), ("index/copy", "inside"):
        with pytest.raises(StorageError, match=cause):
            index.store.backup(tmp_path / name)
    assert [file.read_text() for file in (tmp_path / "file", *(tmp_path / "full").iterdir())] == ["mine", "mine"]
    (tmp_path / "empty").mkdir()
    index.store.backup(tmp_path / "empty")
    assert seeds_at(tmp_path / "empty") == [1]


@pytest.mark.parametrize("exists", [False, True])
def test_a_backup_that_fails_leaves_nothing(tmp_path, monkeypatch, exists):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    index = make(tmp_path / "index", 1)
    (tmp_path / ("backups/copy" if exists else "backups")).mkdir(parents=True)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(StorageError, match="No space left"):
        index.store.backup(tmp_path / "backups/copy")
    assert [path.name for path in (tmp_path / "backups").rglob("*")] == ["copy"] * exists


def test_a_backup_can_be_restored_over_an_open_index(tmp_path):
    index = make(tmp_path / "index", 1, 2)
    index.store.backup(tmp_path / "copy")
    put(index, 3)
    assert len(contents(index)) == 3
    shutil.copytree(tmp_path / "copy", tmp_path / "index", dirs_exist_ok=True)
    put(index, 4)
    assert sorted(contents(index).values()) == seeds_at(tmp_path / "index") == [1, 2, 4]


def test_a_private_index_gets_a_private_backup(tmp_path):
    index = make(tmp_path / "index", 1)
    (tmp_path / "index").chmod(0o700)
    (tmp_path / "index/catalog.sqlite").chmod(0o600)
    index.store.backup(tmp_path / "copy")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "copy").glob("**/*")} == {0o600}
    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o700
