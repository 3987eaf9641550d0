"""Text, filters and databases that PostgreSQL doesn't take as they come. Each works, or is refused with its cause."""

from unicodedata import normalize

import numpy as np
import pytest

from cbir_faiss import Index, InputError, StorageError, UnknownIdError
from tests.support import ids_of, picture


def incompressible(length, seed=0):
    """Return characters of four bytes each."""
    return "".join(map(chr, np.random.default_rng(seed).integers(0x20000, 0x2A000, length)))


def test_a_nul_in_metadata_is_kept_and_matches_no_other_text(empty, new_database):
    empty.add("nul", picture(0), {"note": "a\0b", "size": "1\0", "k\0ey": "x", "brand": "acme"})
    empty.publish(url := new_database())
    published = Index.open(url)
    assert published.metadata("nul") == empty.metadata("nul")
    assert ids_of(published.search(picture(0), where={"brand": "acme"})) == ["nul"]
    assert published.search(picture(0), where={"note": ["a", "ab", "a?b"]}) == []


@pytest.mark.parametrize(
    ("key", "value", "other"),
    [
        (incompressible(200), incompressible(600, 1), incompressible(599, 1) + "x"),
        ("100% ? %s", '\'; {"NULL"} \\', "NULL"),
    ],
    ids=["too long to index", "SQL's own signs"],
)
def test_any_metadata_is_kept_and_can_be_filtered(empty, new_database, key, value, other):
    empty.add_many([("wanted", picture(0), {key: value}), ("other", picture(1), {key: other})])
    empty.publish(url := new_database())
    published = Index.open(url)
    assert published.metadata("wanted")[key] == value
    assert ids_of(published.search(picture(0), where={key: value})) == ["wanted"]
    assert ids_of(published.search(picture(0), where={key: [other, "none"]})) == ["other"]


def test_a_long_id_is_published_and_one_past_the_limit_is_named(empty, url):
    empty.add(fits := incompressible(660), picture(20))
    empty.publish(url)
    empty.add(too_long := incompressible(1024, 1), picture(21))
    with pytest.raises(InputError, match=f"{too_long[:40]}.*4,096 bytes"):
        empty.publish(url)
    published = Index.open(url)
    assert published.search(picture(20))[0].id == fits
    assert len(published) == 11


@pytest.mark.parametrize("id", ["0\0", "\ud800", "x" * 100_000], ids=["NUL", "surrogate", "long"])
def test_an_id_that_cannot_be_stored_is_unknown(url, id):
    with pytest.raises(UnknownIdError):
        Index.open(url).metadata(id)


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_id_is_found_in_either_accent_form(empty, new_database, stored, typed):
    empty.add(normalize(stored, "été/café"), picture(0))
    empty.publish(url := new_database())
    [id] = empty.ids()
    assert Index.open(url).thumbnail(normalize(typed, id)) == empty.thumbnail(id)


@pytest.mark.parametrize("kind", [int, str])
def test_a_filter_may_have_more_values_than_a_statement_has_parameters(empty, new_database, kind):
    empty.add_many((str(number), picture(number), dict.fromkeys("abcdefg", number)) for number in range(4))
    empty.publish(url := new_database())
    where = {key: [kind(number) for number in range(2, 10_002)] for key in "abcdefg"}  # 70,000, against 65,535
    assert sorted(ids_of(Index.open(url).search(id="0", where=where))) == ["2", "3"]


def test_an_encoding_that_lacks_characters_is_refused(empty, own_database):
    with pytest.raises(StorageError, match=r"has the encoding LATIN1.*ENCODING 'UTF8'"):
        empty.publish(own_database("LATIN1"))


def test_text_survives_a_database_without_an_encoding(empty, own_database, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    empty.add_many([("猫/é", picture(0), {"名": "値"}), ("z", picture(1))])
    empty.publish(url := own_database("SQL_ASCII"))
    published = Index.open(url)
    assert published.ids() == empty.ids()
    assert published.search(id="z", where={"名": "値"}) == empty.search(id="z", where={"名": "値"}) != []
