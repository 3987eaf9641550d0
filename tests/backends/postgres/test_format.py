"""A copy of each released format must keep opening and searching, until a publish upgrades it."""

from pathlib import Path

import pytest

from cbir_faiss import Index, InputError, StorageError
from tests.support import ids_of, picture

IDS = [*"0123456789", "cafe\u0301"]


def restore(number, url, run_sql):
    dump = Path(__file__).with_name(f"format-{number}.sql").read_text("utf-8")
    # Only the earlier formats need pgvector.
    install = "SELECT pg_advisory_xact_lock(hashtext('cbir-faiss')); CREATE EXTENSION IF NOT EXISTS vector;"
    run_sql(install * (number < 3) + dump.replace(f"format_{number}_fixture", url.rpartition("=")[2]))
    return url


@pytest.fixture
def old_url(new_database, run_sql):
    return restore(1, new_database(), run_sql)


def nearest_candidate(index, id, where=None):
    with index.snapshot() as snapshot:
        [slots] = snapshot.select(where).candidates({"kdeh-hue": 1}, snapshot.read(snapshot.find([id])), 1)
        return snapshot.records(slots)[0].id


def test_format_1_opens_and_searches(old_url):
    published = Index.open(old_url)
    assert published.ids() == IDS
    assert published.metadata("caf\u00e9") == {"folder": "", "width": 24, "height": 16, "brand": "Cre\u0300me"}
    assert ids_of(published.search(id="0", k=3)) == ["1", "9", "4"]
    assert sorted(ids_of(published.search(id="0", where={"n": {"gt": 7}}))) == ["8", "9"]
    assert [nearest_candidate(published, id) for id in IDS] == IDS
    assert nearest_candidate(published, "0", {"n": 5}) == "5"
    assert published.thumbnail("1").startswith(b"\xff\xd8")


@pytest.mark.parametrize("number", [2, 3])
def test_later_formats_open_search_and_take_a_publish(empty, new_database, run_sql, number):
    published = Index.open(url := restore(number, new_database(), run_sql))
    assert published.ids() == IDS
    assert ids_of(published.search(id="0", k=3)) == ["1", "9", "4"]
    if number == 3:
        assert [nearest_candidate(published, id) for id in IDS] == IDS
    empty.add_many((str(number), picture(number)) for number in range(5))
    assert empty.publish(url) == (5, 5, 11)
    assert nearest_candidate(published, "3") == "3"


def test_a_publish_upgrades_format_1_under_its_readers(empty, old_url, role, run_sql):
    schema = old_url.rpartition("=")[2]
    run_sql(f"GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {role}")
    published = Index.open(f"{old_url}&user={role}")
    empty.add_many((str(number), picture(number), {"n": number}) for number in range(5))
    with published.snapshot() as before:
        row = before.read(before.find(["9"]))
        assert empty.publish(f"{old_url}&options=-clock_timeout%3D10s") == (5, 5, 11)
        assert len(before.select().candidates({"kdeh-hue": 1}, row, 20)[0]) == 11
    assert published.search(id="0", where={"n": {"gt": 1}}) == empty.search(id="0", where={"n": {"gt": 1}})
    assert nearest_candidate(published, "3") == "3"
    assert empty.publish(old_url) == (5, 0, 0)


def test_a_failed_upgrade_leaves_format_1(empty, old_url):
    too_long = "".join(chr(0x20000 + number * number % 40_000) for number in range(1024))
    empty.add(too_long, picture(0))
    with pytest.raises(InputError, match="shorter id"):
        empty.publish(old_url)
    assert nearest_candidate(Index.open(old_url), "3") == "3"


def test_a_newer_format_is_refused(empty, url, run_sql):
    run_sql(f"UPDATE {url.rpartition('=')[2]}.cbir_state SET format = format + 1")
    for use in (Index.open, empty.publish):
        with pytest.raises(StorageError, match="Upgrade cbir-faiss"):
            use(url)
