import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from cbir_faiss import CbirError, DamagedIndexError, Index, StorageError
from cbir_faiss.backends.folder import mapped_rows, numbering, snapshot
from cbir_faiss.backends.folder.entry import checksum, digest
from tests.backends.folder.support import make
from tests.support import picture

ID = "group0/family03/0003.bmp"


@pytest.fixture
def folder(library, tmp_path):
    return shutil.copytree(library.store.folder, tmp_path / "copy")


def edit(folder, statement):
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as connection, connection:
        connection.execute(statement)


def flip(path, at):
    with path.open("r+b") as file:
        file.seek(at)
        old = file.read(1)
        file.seek(at)
        file.write(bytes([old[0] ^ 0x55]))


def cut(path):
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size // 2)


def empty_out(path):
    path.write_bytes(b"")


def delete(path):
    path.unlink()


@pytest.mark.parametrize("pattern", ["*.rows", "catalog.sqlite"])
@pytest.mark.parametrize("harm", [cut, empty_out, delete])
def test_a_lost_file_gets_a_clear_error_and_build_makes_it_no_worse(folder, photos, pattern, harm):
    harm(next(folder.glob(pattern)))
    rows = {path: path.stat().st_size for path in folder.glob("*.rows")}
    for use in (lambda: Index.open(folder).verify(), lambda: Index.build(photos, folder, force=True)):
        with pytest.raises(DamagedIndexError, match="damaged"):
            use()
    assert {path: path.stat().st_size for path in folder.glob("*.rows")} == rows


def test_a_file_cut_under_an_open_index_does_not_crash_it(folder):
    index = Index.open(folder)
    index.search(id=ID)
    for path in [*folder.glob("*.rows"), *folder.glob("*.faiss")]:
        cut(path)
    with pytest.raises(DamagedIndexError):
        index.search(id=ID, exact=True)


@pytest.mark.parametrize("harm", [cut, empty_out, delete, lambda path: flip(path, 5000)])
@pytest.mark.parametrize("mend", [lambda index: index.search(id=ID), Index.verify])
def test_faiss_files_make_themselves_again(folder, library, harm, mend):
    files = sorted(folder.glob("*.faiss"))
    for path in files:
        harm(path)
    index = Index.open(folder)
    mend(index)
    for weights in ({"chroma": 1}, {"moments-a": 1}, {"moments-b": 1}):
        assert index.search(id=ID, weights=weights, k=5) == library.search(id=ID, weights=weights, k=5)
    assert Index.open(folder).verify().rebuilt == []
    assert sorted(folder.glob("*.faiss")) == files


@pytest.mark.parametrize("age", [0, 3600], ids=["a fresh file", "an old file"])
def test_a_row_that_is_altered_after_it_was_a_hit_gives_an_error(tmp_path, monkeypatch, age):
    index, now = make(tmp_path, 1, 2), time.time()
    monkeypatch.setattr(time, "time", lambda: now + age)
    time.sleep(0.03 if age else 0)  # past the tick of the file system's clock
    assert len(index.search(picture(1))) == 2
    flip(next(tmp_path.glob("*.rows")), 1)
    with pytest.raises(DamagedIndexError, match='"1"'):
        index.search(picture(1))


def test_hits_are_hashed_again_only_after_a_while(library, monkeypatch):
    index, hashed, started = Index.open(library.store.folder), [], time.monotonic()
    monkeypatch.setattr(time, "time", lambda: 2e10)
    monkeypatch.setattr(snapshot, "checksum", lambda *entry: hashed.append(entry) or checksum(*entry))
    counts = []
    for later in (100, 101, 101 + mapped_rows.TRUSTED_SECONDS):
        monkeypatch.setattr(time, "monotonic", lambda later=later: started + later)
        index.search(id=ID, k=5)
        counts.append(len(hashed))
    assert counts[0] == counts[1] == counts[2] / 2 > 0


def test_an_old_catalog_never_costs_the_newer_rows_file(tmp_path):
    index = make(tmp_path, *range(8))
    old = (tmp_path / "catalog.sqlite").read_bytes()
    index.remove_many(list("01234"))
    rows = sorted(tmp_path.glob("*.rows"))
    (tmp_path / "catalog.sqlite").write_bytes(old)
    with pytest.raises(DamagedIndexError):
        index.add("new", picture(0))
    assert sorted(tmp_path.glob("*.rows")) == rows


def test_an_altered_list_of_compacted_rows_is_refused(tmp_path):
    with make(tmp_path, *range(8)) as index:
        index.remove_many(list("01234"))
    numbering._by_generation.clear()
    edit(tmp_path, "UPDATE compacted SET serials = zeroblob(24)")
    with pytest.raises(DamagedIndexError, match="compacted"):
        Index.open(tmp_path)


def test_an_altered_row_is_never_a_hit_even_after_compaction(folder):
    index = Index.open(folder)
    first = index.ids()[0]
    flip(next(folder.glob("*.rows")), 0)
    index.remove_many(index.ids()[1000:])
    with pytest.raises(DamagedIndexError, match=first):
        index.search(picture(0, 0))
    assert index.verify().damaged_ids == [first]
    index.remove(first)
    assert index.verify().problems == []


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE images SET id = 'other' WHERE slot = 3",
        "UPDATE images SET metadata = '{}' WHERE slot = 3",
        "DELETE FROM images WHERE slot = 3",
        "UPDATE words SET value = 'zed' WHERE value = 'rare'",
    ],
)
def test_verify_finds_an_altered_catalog(folder, statement):
    edit(folder, statement)
    assert Index.open(folder).verify().problems


def test_altered_settings_and_newer_formats_are_refused(folder):
    edit(folder, "UPDATE state SET body = replace(body, '\"working_size\":96', '\"working_size\":97')")
    with pytest.raises(DamagedIndexError):
        Index.open(folder)
    edit(folder, "PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="newer"):
        Index.open(folder)


def test_settings_of_a_later_release_are_refused_in_one_line(tmp_path):
    make(tmp_path, 1).close()
    body = '{"specs":{},"novelty":1}'
    edit(tmp_path, f"UPDATE state SET body = '{body}', version = x'{digest(body.encode()).hex()}'")
    with pytest.raises(StorageError, match="Upgrade cbir-faiss"):
        Index.open(tmp_path)


def test_random_damage_to_the_catalog_never_gives_a_wrong_hit(folder, library):
    path, random = folder / "catalog.sqlite", np.random.default_rng(0)
    sound, refused = path.read_bytes(), 0
    asked = [{"id": ID, "k": 200}, {"id": ID, "where": {"brand": "rare"}}]
    expected = [library.search(**options) for options in asked]
    for _ in range(40):
        content = np.frombuffer(sound, np.uint8).copy()
        content[random.integers(0, len(content), 12)] ^= 0x41
        path.write_bytes(content.tobytes())
        try:
            with Index.open(folder) as index:
                hits = [index.search(**options) for options in asked]
                assert hits[0] == expected[0]
                assert all(hit.metadata["brand"] == "rare" for hit in hits[1])
                assert index.verify().problems or hits == expected
        except CbirError:
            refused += 1
    assert refused
