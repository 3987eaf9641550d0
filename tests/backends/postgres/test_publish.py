"""What `publish` copies. The ranking tests run against a published copy too."""

import numpy as np
import pytest

from cbir_faiss import Index, InputError, StorageError
from tests.support import SMALL, ids_of, picture

psycopg = pytest.importorskip("psycopg", reason='needs the "postgres" extra')


def test_later_publications_copy_only_changes(empty, url):
    published = Index.open(url)
    assert empty.publish(url) == (10, 0, 0)
    empty.remove_many(list("0123"))  # enough to renumber the local slots
    empty.add("4", picture(40), {"n": 40})
    empty.add("new", picture(41))
    empty.save_preset("mine", weights={"moments-b": 1})
    assert len(published) == 10
    assert empty.publish(url) == (7, 2, 5)
    assert published.info() | {"commit": ""} == empty.info() | {"commit": ""}
    assert published.search(picture(40), where={"n": {"gt": 0}}) == empty.search(picture(40), where={"n": {"gt": 0}})
    assert published.thumbnail("new") == empty.thumbnail("new")


def test_a_new_descriptor_is_published(empty, url):
    published = Index.open(url)
    empty.add_vectors("mine", [[number, 1] for number in range(10)])
    empty.publish(url)
    assert published.search(id="5", weights={"mine": 1}) == empty.search(id="5", weights={"mine": 1})


def test_a_failed_publication_changes_nothing(empty, url, monkeypatch):
    from cbir_faiss.backends.postgres import state

    def fail(*_):
        raise psycopg.OperationalError("the disk is full")

    empty.remove("0")
    monkeypatch.setattr(state, "write", fail)
    with pytest.raises(StorageError, match="disk is full"):
        empty.publish(url)
    assert "0" in Index.open(url)


def test_a_published_index_is_read_only_and_an_absent_one_is_named(url, new_database):
    with pytest.raises(InputError, match="read-only"):
        Index.open(url).remove("0")
    with pytest.raises(StorageError, match="no index in the database"):
        Index.open(new_database())


def test_changed_metadata_is_published(photos, tmp_path, new_database):
    local, url = Index.build(photos, tmp_path / "index", descriptors=SMALL), new_database()
    local.publish(url)
    Index.build(photos, tmp_path / "index", metadata={"a/1.png": {"price": 9.5}})
    assert local.publish(url) == (8, 1, 1)
    published = Index.open(url)
    assert [published.metadata(id) for id in local.ids()] == [local.metadata(id) for id in local.ids()]
    assert ids_of(published.search(picture(0), where={"price": {"lt": 10}})) == ["a/1.png"]
    assert published.thumbnail("a/1.png") == local.thumbnail("a/1.png")


def test_an_empty_index_is_published_and_can_fill_and_empty_again(empty, new_database):
    url = new_database()
    assert empty.publish(url) == (0, 0, 0)
    published = Index.open(url)
    assert published.search(picture(0)) == []
    empty.add("a", picture(0))
    assert empty.publish(url) == (1, 1, 0)
    assert ids_of(published.search(picture(0))) == ["a"]
    empty.remove("a")
    assert empty.publish(url) == (0, 0, 1)
    assert published.search(picture(0), where={"n": 1}) == []


def test_a_snapshot_keeps_its_publication_while_the_next_is_made(empty, url):
    with Index.open(url).snapshot() as snapshot:
        empty.remove("0")
        empty.add_vectors("mine", np.eye(9))
        empty.publish(url)
        assert snapshot.ids(0, 20) == list("0123456789")
        assert snapshot.read(snapshot.find(["0"])).any()


def test_keypoints_are_left_out(photos, tmp_path, new_database):
    local = Index.build(photos, tmp_path / "index", descriptors=["kdeh-hue", "keypoints", "moments-b"])
    local.publish(url := new_database())
    published = Index.open(url)
    np.testing.assert_equal(published.features("a/1.png"), {name: local.features("a/1.png")[name] for name in SMALL})
    assert published.search(picture(1)) == local.search(picture(1))
    assert local.publish(url) == (8, 0, 0)
    with pytest.raises(InputError, match="published index can't serve match"):
        published.match(picture(1))


def test_ids_are_listed_and_excluded_as_in_the_folder(empty, url):
    published, where = Index.open(url), {"n": {"not": [1, 2], "lt": 8}}
    assert published.ids(1, 3, where=where) == empty.ids(1, 3, where=where) == ["3", "4", "5"]
    assert sorted(ids_of(published.search(id="0", where=where, exclude=["3", "4", "unknown"]))) == ["5", "6", "7"]
