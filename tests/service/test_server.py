"""The real command: its processes, its sockets and its log."""

import os
import socket
import subprocess
import sys
import threading
import time

import pytest
import uvicorn

from cbir_faiss import Index, InputError
from cbir_faiss.service import limits, server
from cbir_faiss.service.app import create_app
from cbir_faiss.service.connections import Connection
from cbir_faiss.vectors.spec import Spec
from tests.support import SMALL, picture, save

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def impatient(empty, monkeypatch):
    """A server in this process that drops silent clients quickly, and its address."""
    monkeypatch.setattr(limits, "SILENT_SECONDS", 0.3)
    config = uvicorn.Config(create_app(empty), port=0, http=Connection, log_config=None, timeout_keep_alive=600)
    running = uvicorn.Server(config)
    thread = threading.Thread(target=running.run)
    thread.start()
    wait_until(lambda: running.started)
    yield running, running.servers[0].sockets[0].getsockname()
    running.should_exit = True
    thread.join()


def exchange(address, request):
    """Send bytes, and return all that comes back until the server closes the connection."""
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


@pytest.mark.parametrize("sent", [b"", HEALTH[:-2], HEALTH + b"GET /"])
def test_a_silent_connection_is_closed(impatient, sent):
    assert exchange(impatient[1], sent).count(b"200 OK") == sent.count(HEALTH)


def test_a_client_that_never_reads_is_dropped(impatient):
    running, address = impatient
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect(address)
        connection.sendall(HEALTH.replace(b"healthz", b"openapi.json") * 500)
        assert connection.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: not running.server_state.connections)


def test_a_slow_answer_keeps_its_connection(impatient, monkeypatch):
    monkeypatch.setattr(Index, "__len__", lambda _: time.sleep(3 * limits.SILENT_SECONDS) or 0)
    assert b"200 OK" in exchange(impatient[1], HEALTH)


def test_a_url_past_the_limit_is_refused_with_a_remedy(impatient):
    answer = exchange(impatient[1], HEALTH.replace(b"healthz", b"images/a?metadata=" + b"x" * 200_000))
    assert answer.startswith(b"HTTP/1.1 414")
    assert b"multipart" in answer


def test_any_address_but_loopback_needs_a_token_to_start(empty, monkeypatch):
    monkeypatch.setattr(server.os, "environ", {server.TOKEN: "\n"})
    monkeypatch.setattr(server.uvicorn, "run", lambda *_, **__: pytest.fail("it started"))
    with pytest.raises(InputError, match="CBIR_FAISS_TOKEN"):
        server.run(server.Settings(str(empty.store.folder), "0.0.0.0", 0))


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_model_that_cannot_load_stops_the_service_with_one_line(empty, workers):
    with empty.store.writing() as writer:
        model = Spec(type="embedding", size=8, metric="cosine", options={"unheard_of": 1})
        writer.set_specs(writer.row_format.specs | {"embedding": model})
    command = [sys.executable, "-m", "cbir_faiss_cli", "serve", empty.store.folder, "--port", "0", "--workers", workers]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: unheard_of")
    assert "Traceback" not in result.stderr
    assert "startup complete" not in result.stderr


def test_workers_stop_when_their_parent_is_killed(empty, tmp_path, serve):
    empty.add("a", picture(1))
    with serve(empty.store.folder, tmp_path / "log", "--workers", "2") as (process, client):
        assert client.get("/healthz").status_code == 200
        process.kill()

        def port_is_free():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", client.base_url.port)) != 0

        wait_until(port_is_free)


def test_workers_follow_a_build_share_metrics_log_requests_and_stop_cleanly(photos, tmp_path, serve):
    Index.build(photos, tmp_path / "index", descriptors=SMALL)
    options = ["--workers", "2", "--access-log", "--root-path", "/photos"]
    with serve(tmp_path / "index", tmp_path / "log", *options) as (process, client):
        assert client.get("/photos/images/a%0Ab").status_code == 404
        save(photos / "new.png", 50)
        Index.build(photos, tmp_path / "index")
        for _ in range(10):
            assert client.post("/search", json={"id": "new.png"}, headers={"Connection": "close"}).status_code == 200
        metrics = client.get("/metrics").text
        assert 'cbir_requests_total{route="POST /search",status="200"} 10.0' in metrics
        assert "cbir_images 9.0" in metrics
    assert process.returncode == 0
    assert (tmp_path / "log").read_text().count("127.0.0.1 POST /search 200") == 10
    assert "GET /photos/images/a%0Ab 404" in (tmp_path / "log").read_text()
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
