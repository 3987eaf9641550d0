"""Which searches wait for which, and which are answered together."""

import asyncio
import threading
from base64 import b64encode

import pytest

from cbir_faiss.service import answers
from cbir_faiss.service.batching import Batcher
from cbir_faiss.service.lanes import Lane
from tests.service.support import ID, client_of, concurrent_client_of, send_and_leave, settle
from tests.support import encoded, picture

COSTLY = {"id": ID, "rerank": "graph"}


class Held:
    """Makes each search that is answered alone wait for `release`."""

    def __init__(self, monkeypatch):
        self.release, self.started, run = threading.Event(), [], answers.Answers._answer_alone

        def held(answers, search):
            self.started.append(search)
            assert self.release.wait(30)
            return run(answers, search)

        monkeypatch.setattr(answers.Answers, "_answer_alone", held)

    async def until_started(self, count):
        async with asyncio.timeout(30):
            while len(self.started) < count:
                await asyncio.sleep(0.005)


@pytest.fixture
def held(monkeypatch):
    monkeypatch.setattr(answers, "SMALL_UPLOAD_BYTES", 0)
    held = Held(monkeypatch)
    yield held
    held.release.set()


@pytest.mark.parametrize("slow", [{"json": COSTLY}, {"content": encoded(picture(1))}], ids=["costly", "upload"])
def test_slow_searches_hold_up_no_plain_or_filtered_one(library, held, slow):
    async def main():
        async with concurrent_client_of(library) as (_, client):
            waiting = asyncio.gather(*(client.post("/search", **slow) for _ in range(4)))
            await held.until_started(2)
            for options in ({}, {"where": {"brand": "acme"}}):
                assert (await client.post("/search", json={"id": ID} | options)).status_code == 200
            assert not waiting.done()
            held.release.set()
            assert [each.status_code for each in await waiting] == [200] * 4

    asyncio.run(main())


@pytest.mark.parametrize(("path", "body"), [("/search", COSTLY), ("/search/batch", {"queries": [COSTLY] * 3})])
def test_a_search_is_dropped_when_its_client_leaves(library, held, path, body):
    async def main():
        async with concurrent_client_of(library) as (app, client):
            running = asyncio.gather(*(client.post("/search", json=COSTLY) for _ in range(2)))
            await held.until_started(2)
            assert await send_and_leave(app, "POST", path, body, settle) == 499
            await settle()
            held.release.set()
            await asyncio.gather(running, client.post("/search", json=COSTLY | {"k": 3}))

    asyncio.run(main())
    assert [search.query.k for search in held.started] == [20, 20, 3]


def test_a_saved_preset_gets_the_lane_of_what_it_does(empty, held):
    empty.add_many((id, picture(1)) for id in "ab")
    empty.save_preset("scan", weights={"kdeh-hue": [1] * 10 + [0] * 10})
    empty.save_preset("indexed", weights={"kdeh-hue": 1})
    held.release.set()
    for preset in ("scan", "indexed"):
        assert client_of(empty).post("/search", json={"id": "a", "preset": preset}).status_code == 200
    assert [search.query.preset for search in held.started] == ["scan"]


def test_searches_that_run_a_model_hold_up_no_other_upload(empty, held, monkeypatch):
    monkeypatch.setattr(answers, "EMBEDDING_TYPES", ["moments-b"])
    image = encoded(picture(1))

    async def main():
        async with concurrent_client_of(empty) as (_, client):
            with_model = [client.post('/search?weights={"moments-b":1}', content=image) for _ in range(3)]
            waiting = asyncio.gather(*with_model, client.post("/search", json={"text": "a bus"}))
            await held.until_started(1)
            plain = asyncio.create_task(client.post('/search?weights={"kdeh-hue":1}', content=image))
            await held.until_started(2)
            assert [search.query.weights for search in held.started][1:] == [{"kdeh-hue": 1}]
            held.release.set()
            await asyncio.gather(waiting, plain)

    asyncio.run(main())


def test_searches_that_arrive_together_each_get_their_own_answer(index):
    ids = [*index.ids(limit=12), "nobody"]

    async def main():
        async with concurrent_client_of(index) as (_, client):
            return await asyncio.gather(
                *(client.post("/search", json={"id": id, "k": k}) for k, id in enumerate(ids, 1))
            )

    *found, unknown = asyncio.run(main())
    assert [each.json() for each in found] == [index.search(id=id, k=k).as_dict() for k, id in enumerate(ids[:-1], 1)]
    assert unknown.status_code == 404


def test_small_uploads_that_arrive_together_each_get_their_own_answer_or_error(index):
    images = [encoded(picture(seed)) for seed in range(10)]
    queries = [{"image": b64encode(image).decode()} for image in [*images, b"no image"]] + [{"image": "a/path.jpg"}]
    *found, unreadable, no_base64 = client_of(index).post("/search/batch", json={"queries": queries}).json()["results"]
    assert found == [index.search(image).as_dict() for image in images]
    assert (unreadable["status"], no_base64["status"]) == (422, 422)
    assert "base64" in no_base64["detail"]


def test_what_arrives_during_a_batch_forms_the_next():
    batches, release = [], threading.Event()

    def negate(items):
        batches.append(items)
        release.wait(30)
        return [-item for item in items]

    async def main():
        batcher = Batcher(Lane("test", 1), negate, largest=3)
        first = batcher.submit(0)
        await settle()
        later = [batcher.submit(item) for item in range(1, 6)]
        later.pop(1).cancel()
        release.set()
        return await asyncio.gather(first, *later)

    assert asyncio.run(main()) == [0, -1, -3, -4, -5]
    assert batches == [[0], [1, 3], [4, 5]]


def test_an_item_that_breaks_its_batch_fails_alone():
    async def main():
        batcher = Batcher(Lane("test", 1), lambda items: [6 // item for item in items], largest=8)
        return await asyncio.gather(*map(batcher.submit, (2, 0, 3)), return_exceptions=True)

    first, broken, last = asyncio.run(main())
    assert (first, type(broken), last) == (3, ZeroDivisionError, 2)
