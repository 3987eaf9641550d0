import json
import os
import subprocess
import sys
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from cbir_faiss import Index, InputError
from cbir_faiss.service import answers, limits, server
from cbir_faiss.service.app import create_app
from tests.support import SMALL, encoded, picture, save

ID = "group0/family03/0003.bmp"
TOKEN = {"Authorization": "Bearer secret"}


def client_of(index, **options):
    return TestClient(create_app(index, **options), base_url="http://127.0.0.1:8000")


@pytest.fixture(scope="module")
def client(index):
    with client_of(index) as client:
        yield client


@pytest.mark.parametrize(
    "options",
    [
        {"id": ID},
        {"id": ID, "preset": "hierarchical", "k": 5, "offset": 3},
        {"id": ID, "weights": {"moments-b": [0, 0, 0, 1, 1, 1], "kdeh-hue": 2}, "exact": True},
        {"id": ID, "where": {"number": {"lt": 500}, "brand": ["acme"]}, "rerank": "graph"},
        {"id": ID, "relevant": ["group2/family25/0025.bmp"], "shortlist": [{"weights": {"kdeh-hue": 1}, "k": 50}]},
        {"palette": "#d22:3,navy:1"},
    ],
)
def test_answers_equal_the_library_s(client, index, options):
    expected = index.search(**options).as_dict()
    assert client.post("/search", json=options).json() == expected
    assert client.post("/search/batch", json={"queries": [options] * 2}).json() == {"results": [expected] * 2}


def test_an_image_comes_in_base64_or_as_an_upload(client, index):
    image, options = encoded(picture(77)), {"k": 3, "box": [0, 0, 50, 50], "weights": {"kdeh-rg": 1}}
    expected = index.search(image, **options).as_dict()
    assert client.post("/search", json=options | {"image": b64encode(image).decode()}).json() == expected
    for fields in ({"query": json.dumps(options)}, {name: json.dumps(value) for name, value in options.items()}):
        assert client.post("/search", files={"image": image}, data=fields).json() == expected


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"id": "nobody"}, 404, "nobody"),
        ({}, 422, "exactly one"),
        ({"id": ID, "k": limits.HITS + 1}, 422, str(limits.HITS)),
        ({"id": ID, "weights": {"kdeh-hsb": 1}}, 422, "kdeh-hsb"),
        ({"image": "bm90IGFuIGltYWdl"}, 422, "not a readable"),
        ([], 422, "object"),
    ],
)
def test_bad_searches_say_why(client, body, status, message):
    response = client.post("/search", json=body)
    assert response.status_code == status
    assert message in response.json()["detail"]


def test_a_request_cannot_name_a_file(empty, tmp_path):
    path = str(save(tmp_path / "private.png", 1))
    client = client_of(empty)
    assert client.post("/search", json={"image": path}).status_code == 422
    assert client.post("/search", files={"query": (None, "{}"), "image": (None, path)}).status_code == 422
    assert client.get(f"/thumbnails/{path}").status_code == 404


def test_limits_are_refused(client, monkeypatch):
    assert client.post("/search/batch", json={"queries": [{"id": ID}] * (limits.BATCH + 1)}).status_code == 422
    monkeypatch.setattr(limits, "BODY_BYTES", 100)
    assert client.post("/search", content=b" " * 101).status_code == 413
    assert client.post("/search", content=iter([b" " * 60] * 2)).status_code == 413
    monkeypatch.setattr(limits, "IN_FLIGHT", 0)
    assert client.post("/search", json={"id": ID}).status_code == 503
    assert client.get("/healthz").status_code == 200


def test_slow_uploads_stall_no_other_search(library, monkeypatch):
    run, release, started = answers.answer, threading.Event(), threading.Event()

    def held(snapshot, query, image):
        if image:
            started.set()
            assert release.wait(30)
        return run(snapshot, query, image)

    monkeypatch.setattr(answers, "answer", held)
    with client_of(library) as client, ThreadPoolExecutor(6) as threads:
        uploads = [threads.submit(client.post, "/search", files={"image": encoded(picture(1))}) for _ in range(6)]
        started.wait(30)
        assert client.post("/search", json={"id": ID}).status_code == 200
        assert not any(upload.done() for upload in uploads)
        release.set()
    assert [upload.result().status_code for upload in uploads] == [200] * 6


def test_a_repeated_search_sees_every_commit(empty):
    client = client_of(empty)
    empty.add("a", picture(0))
    for count in range(3):
        assert [len(client.post("/search", json={"id": "a"}).json()["hits"]) for _ in range(2)] == [count] * 2
        Index.open(empty.store.folder).add(str(count), picture(count))


def test_writes_need_the_token(empty):
    image, path = encoded(picture(1)), "/images/a/b%20%23c"
    assert client_of(empty).put(path, content=image, headers=TOKEN).status_code == 403
    client = client_of(empty, token="secret")
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer "}):
        assert client.put(path, content=image, headers=headers).status_code == 401
        assert client.delete(path, headers=headers).status_code == 401
    assert client.put(path, content=b"junk", headers=TOKEN).status_code == 422
    assert client.put(path, content=image, params={"metadata": '{"brand": "acme"}'}, headers=TOKEN).status_code == 200
    assert empty.metadata("a/b #c")["brand"] == client.get(path).json()["metadata"]["brand"] == "acme"
    thumbnail = client.get("/thumbnails/a/b%20%23c")
    assert thumbnail.content == empty.thumbnail("a/b #c")
    assert client.get(thumbnail.url, headers={"If-None-Match": thumbnail.headers["etag"]}).status_code == 304
    assert [client.delete(path, headers=TOKEN).status_code for _ in range(2)] == [204, 404]


def test_a_public_service_needs_the_token_for_reads(library):
    client = client_of(library, token="secret", public=True)
    for path in ("/info", "/images", f"/thumbnails/{ID}", "/metrics", "/openapi.json"):
        assert (client.get(path).status_code, client.get(path, headers=TOKEN).status_code) == (401, 200)
    assert client.post("/search", json={"id": ID}).status_code == 401
    assert [client.get(path).status_code for path in ("/", "/page/main.js", "/healthz")] == [200] * 3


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


def test_any_address_but_loopback_needs_a_token_to_start(empty, monkeypatch):

    monkeypatch.setattr(server.os, "environ", {})
    monkeypatch.setattr(server.uvicorn, "run", lambda *_, **__: pytest.fail("it started"))
    with pytest.raises(InputError, match="CBIR_FAISS_TOKEN"):
        server.run(str(empty.store.folder), "0.0.0.0", 0, 1)


def test_workers_follow_a_build_share_metrics_and_stop_cleanly(photos, tmp_path, serve):
    Index.build(photos, tmp_path / "index", descriptors=SMALL)
    with serve(tmp_path / "index", tmp_path / "log", "--workers", "2") as (process, client):
        save(photos / "new.png", 50)
        Index.build(photos, tmp_path / "index")
        for _ in range(10):
            assert client.post("/search", json={"id": "new.png"}, headers={"Connection": "close"}).status_code == 200
        metrics = client.get("/metrics").text
        assert 'cbir_requests_total{route="POST /search",status="200"} 10.0' in metrics
        assert "cbir_images 9.0" in metrics
    assert process.returncode == 0
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_generated_requests_never_cause_a_server_error(photos, tmp_path, serve):
    Index.build(photos, tmp_path / "index")
    ids = Index.open(tmp_path / "index").ids()
    # Real ids and descriptor names, so that requests get past the first check.
    (tmp_path / "hooks.py").write_text(
        "import schemathesis\n\n@schemathesis.hook\ndef map_body(context, body):\n"
        "    if isinstance(body, dict) and 'queries' not in body and len(body) % 4:\n"
        f"        body = {{**body, 'id': {ids[0]!r}, 'palette': None, 'image': None, 'preset': None, 'box': None}}\n"
        "        if isinstance(body.get('weights'), dict):\n"
        "            body['weights'] = dict(zip(['moments-a', 'kdeh-hue', 'chroma'], body['weights'].values()))\n"
        "    return body\n"
    )
    with serve(tmp_path / "index", tmp_path / "log", token="secret") as (_, client):
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{client.base_url}/openapi.json",
            "--checks",
            checks,
        ]
        options = [
            "--seed",
            "1",
            "--max-examples",
            "40",
            "--phases",
            "coverage,fuzzing",
            "-H",
            "Authorization: Bearer secret",
        ]
        environment = os.environ | {"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(tmp_path)}
        result = subprocess.run(command + options, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert "Traceback" not in (tmp_path / "log").read_text()
