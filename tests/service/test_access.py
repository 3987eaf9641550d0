"""Who may use the service, directly and through a proxy."""

import asyncio
import unicodedata

import httpx
import pytest

from cbir_faiss import InputError
from cbir_faiss.service.app import create_app
from tests.service.support import ADDRESS, ID, TOKEN, client_of
from tests.support import encoded, picture


@pytest.fixture
def client(library):
    return client_of(library)


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_writes_need_the_token(empty, method):
    empty.add("a", picture(1))
    assert client_of(empty).request(method, "/images/a", headers=TOKEN).status_code == 403
    client = client_of(empty, token="secret")
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer "}):
        assert client.request(method, "/images/a", headers=headers).status_code == 401
    assert empty.ids() == ["a"]


def test_a_public_service_needs_the_token_for_reads(library):
    client = client_of(library, token="secret", public=True)
    for path in ("/info", "/images", f"/thumbnails/{ID}", "/metrics", "/openapi.json"):
        assert (client.get(path).status_code, client.get(path, headers=TOKEN).status_code) == (401, 200)
    assert client.post("/search", json={"id": ID}).status_code == 401
    assert [client.get(path).status_code for path in ("/", "/page/icon.svg", "/healthz")] == [200] * 3


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example:8000"},
    ],
)
def test_another_site_s_page_is_refused(client, headers):
    assert client.post("/search", json={"id": ID}, headers=headers).status_code == 403
    assert client.get(f"/thumbnails/{ID}", headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("token", "sent"),
    [
        ("voilà", "voilà".encode()),
        ("voilà", "voilà".encode("latin-1")),
        ("voilà", unicodedata.normalize("NFD", "voilà").encode()),
        (unicodedata.normalize("NFD", "voilà"), "voilà".encode()),
        ("пароль", "пароль".encode()),
    ],
)
def test_a_token_may_have_any_letters(empty, token, sent):
    async def statuses():
        transport = httpx.ASGITransport(create_app(empty, token=token, public=True))
        async with httpx.AsyncClient(transport=transport, base_url=ADDRESS) as client:
            tries = [
                await client.get("/info", headers={"Authorization": b"Bearer " + each}) for each in (sent, sent[1:])
            ]
        return [each.status_code for each in tries]

    assert asyncio.run(statuses()) == [200, 401]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://shop.example", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "http://shop.example", "X-Forwarded-Host": "shop.example"},
        {"Origin": "http://shop.example:81", "Host": "shop.example:81"},
    ],
)
def test_the_page_can_search_through_a_proxy(library, headers):
    client = client_of(library, allowed_hosts=["Shop.example"])
    assert client.post("/search", json={"id": ID}, headers=headers).status_code == 200
    assert client.get("/info", headers={"Host": "other.example"}).status_code == 403


@pytest.mark.parametrize("prefix", ["/photos", "/shop/search", "/search", "/page"])
@pytest.mark.parametrize("stripped", [False, True])
def test_the_service_works_below_a_prefix(empty, prefix, stripped):
    client, start = client_of(empty, token="secret", public=True, root_path=f"{prefix}/"), "" if stripped else prefix
    assert [client.get(start + path).status_code for path in ("/", "/page/icon.svg", "/healthz")] == [200] * 3
    assert client.get(f"{start}/info").status_code == 401
    client.headers.update(TOKEN)
    assert client.put(f"{start}/images{prefix}/a", content=encoded(picture(1))).json()["id"] == f"{prefix[1:]}/a"
    assert client.post(f"{start}/search", json={"id": f"{prefix[1:]}/a"}).json()["hits"] == []
    assert client.post(f"{start}/search/batch", json={"queries": []}).json() == {"results": []}
    assert client.get(f"{start}/openapi.json").json()["servers"] == [{"url": prefix}]
    assert client.get(f"{prefix}?id=a", follow_redirects=False).headers["location"] == f"{prefix}/?id=a"


def test_a_prefix_that_looks_like_the_start_of_an_id_must_be_sent(empty):
    empty.add("a", picture(1))
    client = client_of(empty, root_path="/images")
    assert client.get("/images/images/a").json()["id"] == "a"
    assert "--root-path" in client.get("/images/a").json()["detail"]
    assert client.get("/healthz").status_code == 200


def test_a_prefix_is_a_path(empty):
    with pytest.raises(InputError, match="root path"):
        client_of(empty, root_path="https://shop.example/photos")
