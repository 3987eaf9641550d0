"""Changing the index over HTTP."""

import asyncio
import json
import threading

import pytest

from cbir_faiss import Index
from cbir_faiss.backends.folder import lock
from cbir_faiss.service import limits
from tests.service.support import concurrent_client_of, send_and_leave, settle, writer_of
from tests.support import SMALL, encoded, picture

IMAGE = encoded(picture(1))


def test_an_image_is_added_shown_and_removed(empty):
    client, path = writer_of(empty), "/images/a/b%20%23c"
    assert client.put(path, content=b"junk").status_code == 422
    assert client.put(path, content=IMAGE, params={"metadata": '{"brand": "acme", "width": 3}'}).status_code == 200
    assert client.get(path).json() == {"id": "a/b #c", "metadata": empty.metadata("a/b #c"), "size": [96, 64]}
    assert empty.metadata("a/b #c")["brand"] == "acme"
    thumbnail = client.get("/thumbnails/a/b%20%23c")
    assert thumbnail.content == empty.thumbnail("a/b #c")
    assert client.get(thumbnail.url, headers={"If-None-Match": thumbnail.headers["etag"]}).status_code == 304
    assert [client.delete(path).status_code for _ in range(2)] == [204, 404]


def test_metadata_is_merged_without_the_image(empty):
    empty.add("a/b", picture(1), {"brand": "acme", "price": 5, "sale": True})
    client = writer_of(empty)
    response = client.patch("/images/a/b", content='{"price": 9.5, "sale": null}')
    assert response.json() == {"id": "a/b", "metadata": empty.metadata("a/b")}
    assert [empty.metadata("a/b").get(key) for key in ("brand", "price", "sale")] == ["acme", 9.5, None]
    assert client.patch("/images/nobody", json={"price": 1}).status_code == 404
    for body in ("[]", "", '{"price": NaN}'):
        assert client.patch("/images/a/b", content=body).status_code == 422


def test_a_bulk_change_of_metadata_is_all_or_nothing(empty):
    empty.add_many((id, picture(1), {"price": 1}) for id in "ab")
    client = writer_of(empty)
    assert client.patch("/images", json={"a": {"price": 2}, "nobody": {"price": 2}}).status_code == 404
    assert client.patch("/images", json={"a": {"price": 2}, "b": 2}).status_code == 422
    assert [empty.metadata(id)["price"] for id in "ab"] == [1, 1]
    assert client.patch("/images", json={"a": {"price": 2}, "b": {"price": 3}}).json() == {"updated": 2}
    assert [empty.metadata(id)["price"] for id in "ab"] == [2, 3]


def test_metadata_too_long_for_a_url_goes_in_a_form(empty):
    client, metadata = writer_of(empty), json.dumps({"text": "я" * 30_000}, ensure_ascii=False)
    assert client.put("/images/a", files={"image": IMAGE}, data={"metadata": metadata}).status_code == 200
    assert client.put("/images/b", files={"image": IMAGE, "metadata": metadata.encode()}).status_code == 200
    assert empty.metadata("a")["text"] == empty.metadata("b")["text"] == "я" * 30_000
    assert client.put("/images/c", files={"image": IMAGE}, data={"brand": "acme"}).status_code == 422
    assert client.put("/images/c", files={"metadata": b"{}"}).status_code == 422
    assert empty.ids() == ["a", "b"]


@pytest.mark.parametrize("path", ["sku%0A", "sku%0D%0A", "%0Asku", "sku%00", "sku%20", "sku/", "%FF", "%C3"])
def test_a_request_touches_only_the_id_that_it_names(empty, path):
    empty.add_many((id, picture(2)) for id in ("sku", "\ufffd"))
    client, before = writer_of(empty), [empty.thumbnail(id) for id in empty.ids()]
    assert client.get(f"/images/{path}").status_code in (404, 422)
    assert client.delete(f"/images/{path}").status_code in (404, 422)
    assert client.patch(f"/images/{path}", json={"touched": True}).status_code in (404, 422)
    assert client.put(f"/images/{path}", content=IMAGE).status_code in (200, 422)
    assert [empty.thumbnail(id) for id in ("sku", "\ufffd")] == before


def test_metadata_that_is_not_utf8_is_refused(empty):
    response = writer_of(empty).put("/images/a?metadata=%7B%22brand%22:%22caf%E9%22%7D", content=IMAGE)
    assert (response.status_code, len(empty)) == (422, 0)
    assert "UTF-8" in response.json()["detail"]


@pytest.fixture
def held_removal(empty, monkeypatch):
    """Make a DELETE occupy the lane of writes until this event is set."""
    release = threading.Event()
    monkeypatch.setattr(Index, "remove", lambda *_: release.wait(30))
    yield release
    release.set()


def test_a_queued_write_gives_up_at_its_own_deadline(empty, held_removal, monkeypatch):
    monkeypatch.setattr(limits, "WRITE_WAIT_SECONDS", 0.2)

    async def main():
        async with concurrent_client_of(empty) as (_, client):
            running = asyncio.create_task(client.delete("/images/a"))
            await settle()
            queued = await asyncio.gather(*(client.put(f"/images/{n}", content=IMAGE) for n in range(3)))
            assert [each.status_code for each in queued] == [503] * 3
            held_removal.set()
            assert (await running).status_code == 204  # past its deadline, but it had started
            await client.put("/images/last", content=IMAGE)

    asyncio.run(main())
    assert empty.ids() == ["last"]


def test_a_queued_write_is_dropped_when_its_client_leaves(empty, held_removal):
    async def main():
        async with concurrent_client_of(empty) as (app, client):
            running = asyncio.create_task(client.delete("/images/a"))
            await settle()
            assert await send_and_leave(app, "PUT", "/images/abandoned", IMAGE, settle) == 499
            await settle()
            held_removal.set()
            await asyncio.gather(running, client.put("/images/last", content=IMAGE))

    asyncio.run(main())
    assert empty.ids() == ["last"]


def test_writes_give_up_together_while_another_writer_holds_the_index(empty, monkeypatch):
    monkeypatch.setattr(limits, "WRITE_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(lock, "WAIT_SECONDS", 600)

    async def main():
        async with concurrent_client_of(empty) as (_, client), asyncio.timeout(30):
            return await asyncio.gather(*(client.put(f"/images/{n}", content=IMAGE) for n in range(3)))

    with Index.open(empty.store.folder) as other, other.store.writing():
        responses = asyncio.run(main())
    assert [(each.status_code, each.headers["retry-after"]) for each in responses] == [(503, "1")] * 3
    assert empty.ids() == []


def test_a_started_write_is_not_committed_once_its_client_has_left(empty, monkeypatch):
    started, left, add = threading.Event(), threading.Event(), Index.add

    def slow_add(*arguments):
        started.set()
        left.wait(30)
        add(*arguments)

    monkeypatch.setattr(Index, "add", slow_add)

    async def main():
        async with concurrent_client_of(empty) as (app, client):
            assert (
                await send_and_leave(app, "PUT", "/images/a", IMAGE, lambda: asyncio.to_thread(started.wait, 30)) == 499
            )
            left.set()
            await client.put("/images/last", content=IMAGE)

    asyncio.run(main())
    assert empty.ids() == ["last"]


@pytest.mark.parametrize("by_link", [False, True])
def test_nothing_of_an_index_outlives_its_swap(tmp_path, by_link):
    for name, seed, descriptors in (("old", 1, SMALL), ("new", 2, ["kdeh-rg"])):
        with Index.create(tmp_path / name, descriptors=descriptors) as index:
            index.add_many([("a", picture(seed), {name: 1}), (name, picture(seed))])
    path = tmp_path / "served"

    def deploy(name):
        path.symlink_to(name) if by_link else (tmp_path / name).rename(path)

    def seen():
        [hit] = client.post("/search", json={"id": "a"}).json()["hits"]
        return [
            hit["id"],
            client.get("/thumbnails/a").headers["etag"],
            *(client.get(route).text for route in ("/info", "/images", "/images/a", "/metadata/keys")),
        ]

    deploy("old")
    client = writer_of(Index.open(path))
    before = seen()
    path.rename(tmp_path / "retired")
    assert client.get("/healthz").status_code == client.post("/search", json={"id": "a"}).status_code == 503
    assert client.put("/images/lost", content=IMAGE).status_code == 503
    assert client.get("/metrics").status_code == 200
    deploy("new")
    assert client.get("/healthz").status_code == 200
    assert all(old != new for old, new in zip(before, seen(), strict=True))
    assert client.put("/images/b", content=IMAGE).status_code == 200
    assert Index.open(path).ids() == ["a", "b", "new"]
    assert Index.open(tmp_path / "retired").ids() == ["a", "old"]
