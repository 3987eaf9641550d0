import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from cbir_faiss import CbirError, ImageError, Index, InputError, StorageError
from cbir_faiss.descriptors.registry import TYPES
from cbir_faiss.images import walk
from cbir_faiss.ingest import batches, changes, fetching, workers
from tests.support import SMALL, picture, save


@pytest.fixture
def build(photos, tmp_path):
    """Build once, with metadata on two images, and return a function that builds again."""
    Index.build(photos, tmp_path / "index", descriptors=SMALL, metadata={"a/0.png": {"n": 0}, "a/1.png": {"n": 1}})
    return lambda folder=photos, **options: Index.build(folder, tmp_path / "index", **options)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that builds decode from now on."""
    names, describe = [], workers.describe_files
    monkeypatch.setattr(
        workers, "describe_files", lambda task: names.extend(map(os.path.basename, task.locations)) or describe(task)
    )
    return names


def counts(index):
    return {name: value for name, value in vars(index.report).items() if value and name != "total"}


def assert_true_to(index, folder):
    for id in index.ids():
        for name, vector in index.extract(folder / id).items():
            np.testing.assert_allclose(index.features(id)[name], vector, atol=2e-5)


def test_only_what_changed_is_decoded(build, photos, decoded):
    assert counts(build()) == {"unchanged": 8}
    save(photos / "new.png", 20)
    save(photos / "a/1.png", 21)
    (photos / "a/2.png").unlink()
    (photos / "a/0.png").rename(photos / "b/moved.png")
    os.utime(photos / "a/3.png", (0, 0))
    index = build()
    assert counts(index) == {"added": 1, "updated": 1, "removed": 1, "renamed": 1, "unchanged": 5}
    assert sorted(decoded) == ["1.png", "new.png"]
    assert index.metadata("b/moved.png").items() >= {"folder": "b", "width": 96, "height": 64, "n": 0}.items()
    assert index.metadata("a/1.png")["n"] == 1
    assert_true_to(index, photos)


def test_files_that_swap_names_take_their_metadata_along(build, photos, decoded):
    for old, new in (("a/0.png", "t"), ("a/1.png", "a/0.png"), ("t", "a/1.png")):
        (photos / old).rename(photos / new)
    index = build()
    assert (index.metadata("a/0.png")["n"], index.metadata("a/1.png")["n"], decoded) == (1, 0, [])
    assert_true_to(index, photos)


def test_metadata_stays_with_an_edit_and_goes_with_a_move(build, photos):
    shutil.copy2(photos / "a/0.png", photos / "backup.png")
    save(photos / "a/0.png", 70)
    (photos / "a/1.png").rename(photos / "moved.png")
    save(photos / "a/1.png", 71)
    index = build()
    assert [index.metadata(id).get("n") for id in ("a/0.png", "backup.png", "a/1.png", "moved.png")] == [
        0,
        None,
        None,
        1,
    ]
    assert_true_to(index, photos)


def test_an_edit_that_keeps_the_size_and_the_date_is_seen(build, photos):
    before = save(photos / "same.bmp", 1).stat()
    build()
    os.utime(save(photos / "same.bmp", 2), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build().report.updated == 1


def test_bad_files_are_reported_and_shift_nothing(build, photos):
    (photos / "a/00.png").write_bytes(b"")
    (photos / "a/15.jpg").write_bytes((photos / "a/0.png").read_bytes()[:900])
    os.mkfifo(photos / "pipe.png")
    (photos / "notes.txt").write_text("hello")
    for name in (".hidden.png", ".cache/x.png", "UPPER case.JPG", "写真/é 🙂.png", "a/01.png"):
        save(photos / name, len(name) + 30)
    (photos / "a/loop").symlink_to(photos)
    (photos / "up").symlink_to(photos.parent)
    (photos / "0link").symlink_to(photos / "b")
    index = build()
    assert [path for path, _ in index.report.skipped] == ["a/00.png", "a/15.jpg", "pipe.png"]
    assert index.report.added == 3
    assert_true_to(index, photos)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_indexed(build, photos):
    save(photos / os.fsdecode(b"caf\xe9.png"), 9)
    save(photos / os.fsdecode(b"caf\xe8.png"), 10)
    save(photos / "caf\\xe9.png", 11)  # a name that spells out the first one's id
    index = build()
    ids = [index.search(picture(seed))[0].id for seed in (9, 10, 11)]
    assert ids == ["caf\\xe9.png~2", "caf\\xe8.png", "caf\\xe9.png"]
    assert all(index.thumbnail(id) for id in ids)
    assert index.update_metadata(os.fsdecode(b"caf\xe8.png"), {"n": 3}) == index.metadata(ids[1])
    assert counts(build()) == {"unchanged": 11}


def test_a_name_whose_accents_are_encoded_anew_is_the_same_image(build, photos):
    save(photos / "caf\u00e9.png", 9)
    build(metadata={"caf\u00e9.png": {"n": 9}})
    (photos / "caf\u00e9.png").unlink()
    save(photos / "cafe\u0301.png", 10)  # and edited
    index = build(metadata={"caf\u00e9.png": {"m": 1}})
    assert len(index) == 9
    assert index.search(picture(10))[0].metadata.items() >= {"n": 9, "m": 1}.items()


def test_kinds_that_are_not_read_are_counted_and_keep_their_entries(build, photos, monkeypatch):
    (photos / "new.jxl").touch()
    save(photos / "shot.bmp", 9)
    build()
    monkeypatch.setattr(walk, "readable_extensions", lambda: {".png"})  # as if an extra were uninstalled
    monkeypatch.setattr(walk, "RAW_EXTENSIONS", {".bmp"})
    index = build()
    assert (index.report.left_out, len(index)) == ({".bmp": 1, ".jxl": 1}, 9)


def test_the_report_names_the_images_that_lack_a_descriptor(build, photos):
    (photos / "a/0.png").write_bytes(b"")
    assert build(also=["kdeh-rg"]).report.missing == {"kdeh-rg": ["a/0.png"]}
    save(photos / "a/0.png", 0, 0)
    index = build()
    assert (index.report.missing, index.metadata("a/0.png")["n"]) == ({}, 0)
    assert_true_to(index, photos)


def test_what_cannot_be_read_just_now_keeps_its_entry(build, photos, monkeypatch):
    (photos / "a/0.png").write_bytes(b"half written")
    (photos / "a/1.png").unlink()
    (photos / "a/1.png").symlink_to("/nowhere/1.png")
    scandir = os.scandir

    def refusing(path):
        if os.fspath(path).endswith("/b"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(walk.os, "scandir", refusing)
    index = build()
    assert len(index) == 8
    assert [path for path, _ in index.report.skipped] == ["a/0.png", "a/1.png", "b"]


def test_a_renamed_file_that_cannot_be_read_just_now_loses_nothing(build, photos, monkeypatch):
    (photos / "a/0.png").rename(photos / "moved.png")

    def refusing(path):
        raise ImageError("Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(changes, "read_file", refusing)
        patch.setattr(fetching, "read_file", refusing)
        assert len(build()) == 8
    assert build().metadata("moved.png")["n"] == 0


def test_a_wrong_folder_never_empties_an_index(build, photos, tmp_path):
    (tmp_path / "bare").mkdir()
    for number in range(4):
        save(tmp_path / f"same names/a/{number}.png", 50 + number)
    for folder in (tmp_path / "absent", tmp_path / "bare", tmp_path / "same names"):
        with pytest.raises(InputError, match=folder.name):
            build(folder)
    shutil.rmtree(photos)
    photos.mkdir()
    with pytest.raises(InputError, match="--force"):
        build()
    save(photos / "a/0.png", 50)  # another drive in its place, which happens to share a name
    with pytest.raises(InputError, match="--force"):
        build()
    assert len(Index.open(tmp_path / "index")) == 8
    assert len(build(force=True)) == 1


def test_build_writes_only_into_a_folder_of_its_own(photos, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    for target in (photos, photos / "a", photos / "a/0.png"):
        with pytest.raises(CbirError):
            Index.build(photos, target)
    with pytest.raises(InputError, match="kdeh-hsb"):
        Index.build(photos, tmp_path / "new", descriptors=["kdeh-hsb"])
    with pytest.raises(StorageError, match="no index"):
        Index.open(photos)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_index_and_the_photos_move_together_or_apart(build, photos, tmp_path, decoded):
    for name in ("photos", "index"):
        shutil.copytree(tmp_path / name, tmp_path / "new home" / name)
    shutil.rmtree(photos)
    assert Index.open(tmp_path / "new home/index").thumbnail("a/0.png")
    assert counts(build(tmp_path / "new home/photos")) == {"unchanged": 8}
    (tmp_path / "index").rename(tmp_path / "new home/photos/index")
    assert Index.open(tmp_path / "new home/photos/index").thumbnail("a/1.png")
    assert not decoded


def test_a_thumbnail_never_shows_a_file_s_new_content(build, photos):
    save(photos / "once.png", 777)
    index = build()
    save(photos / "once.png", 778)
    with pytest.raises(ImageError, match="changed"):
        index.thumbnail("once.png")


def test_folders_share_an_index_under_prefixes(build, tmp_path):
    save(tmp_path / "phone/0.png", 40)
    assert "phone/0.png" in build(tmp_path / "phone", prefix="phone", metadata={"0.png": {"n": 5}})
    assert build().metadata("phone/0.png")["n"] == 5
    [(_, reason)] = build(tmp_path / "phone", prefix="a").report.skipped
    assert "is taken" in reason


def test_a_refresh_leaves_added_images_alone(build, photos):
    build().add_many({"sku-1": picture(30), "a/0.png": picture(31)})
    index = build()
    assert [hits[0].id for hits in index.search_many([picture(30), picture(31)])] == ["sku-1", "a/0.png"]
    [(path, reason)] = index.report.skipped
    assert (path, "was added" in reason) == ("a/0.png", True)
    index.add("a/0.png", photos / "a/0.png")
    assert counts(build()) == {"unchanged": 8}


def test_descriptors_can_be_added_changed_and_dropped(build, photos):
    build().add("sku-1", picture(30, size=(300, 200)))
    build().add_vectors("mine", np.eye(9))
    index = build(descriptors=["kdeh-rg"])
    assert index.features("sku-1").keys() == {*SMALL, "kdeh-rg", "mine"}
    assert index.search(picture(30, size=(300, 200)), weights={"kdeh-rg": 1})[0].id == "sku-1"
    index.remove("sku-1")
    index = build(config={"descriptors": {"kdeh-rg": {"bins": 5}}})
    assert {name: len(vector) for name, vector in index.features("a/0.png").items()} == {"kdeh-rg": 25, "mine": 9}
    assert index.metadata("a/0.png")["n"] == 0
    assert_true_to(index, photos)


def test_an_edit_drops_the_vectors_that_came_with_the_old_picture(build, photos):
    build().add_vectors("mine", np.eye(8))
    save(photos / "a/0.png", 60)
    assert build().info()["descriptors"]["mine"]["missing"] == 1


def test_vectors_of_two_versions_never_meet(build, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(TYPES["kdeh-hue"], "version", 99)
    index = Index.open(tmp_path / "index")
    assert len(index.search(id="a/0.png")) == 7
    with pytest.raises(InputError, match="build again"):
        index.search(photos / "a/0.png")
    assert build().report.updated == 8
    assert index.search(photos / "a/0.png")[0].id == "a/0.png"


def test_an_interrupted_build_is_searchable_and_resumes(photos, tmp_path, monkeypatch, decoded):
    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(batches, "TASK_IMAGES", 1)
    monkeypatch.setattr(batches, "COMMIT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        Index.build(photos, tmp_path / "index", descriptors=SMALL, progress=interrupt)
    assert len(Index.open(tmp_path / "index").search(picture(0))) == 5
    assert counts(Index.build(photos, tmp_path / "index")) == {"added": 3, "unchanged": 5}
    assert len(decoded) == 8


def test_a_plain_script_builds_in_parallel_after_using_faiss(library, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nfrom cbir_faiss import Index\n"
        "print(len(Index.open(sys.argv[1]).search(id='group0/family00/0000.bmp')))\n"
        "print(len(Index.build(sys.argv[2], sys.argv[3], descriptors=['kdeh-hue'], workers=2)))\n"
    )
    folder = library.store.folder
    command = [sys.executable, script, folder, folder.parent / "photos/group0", tmp_path / "index"]
    assert subprocess.check_output(command, text=True, timeout=120).split() == ["20", "500"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[descriptors.x", "not valid TOML"),
        ("[descriptor.x]", "descriptors: field required"),
        ("[descriptors.x]", 'no descriptor type named "x"'),
        ("[descriptors.kdeh-hue]\nbin = 3", "descriptors.kdeh-hue.bin: there is no such option"),
        ("[descriptors.kdeh-hue]\nsigma = nan", "sigma"),
        ("[descriptors.kdeh-rg]\nbins = 100000", "bins"),
    ],
)
def test_a_bad_config_names_its_fault(photos, tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Index.build(photos, tmp_path / "index", config=tmp_path / "config.toml")


def test_a_config_holds_several_variants_of_a_type(photos, tmp_path):
    text = (
        '\ufeffworking_size = 64\r\n[descriptors.hue30]\r\ntype = "kdeh-hue"\r\nbins = 30\r\n[descriptors.kdeh-hue]\r\n'
    )
    (tmp_path / "config.toml").write_bytes(text.encode())
    held = Index.build(photos, tmp_path / "index", config=tmp_path / "config.toml").info()["descriptors"]
    assert {name: (each["size"], each["working_size"]) for name, each in held.items()} == {
        "hue30": (30, 64),
        "kdeh-hue": (20, 64),
    }
