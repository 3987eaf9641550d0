"""Clients for the service's tests."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
from fastapi.testclient import TestClient

from cbir_faiss.service.app import create_app

ID = "group0/family03/0003.bmp"
TOKEN = {"Authorization": "Bearer secret"}
ADDRESS = "http://127.0.0.1:8000"


def client_of(index, **options):
    return TestClient(create_app(index, **options), base_url=ADDRESS)


def writer_of(index):
    return TestClient(create_app(index, token="secret"), base_url=ADDRESS, headers=TOKEN)


@asynccontextmanager
async def concurrent_client_of(index):
    """Yield an application and a client that runs it on this event loop, so that a test can order requests."""
    app = create_app(index, token="secret")
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=ADDRESS, headers=TOKEN) as client:
        yield app, client


async def settle():
    """Let every task run until it waits for a thread."""
    for _ in range(50):
        await asyncio.sleep(0)


async def send_and_leave(app, method, path, body, leave):
    """Send a request, disconnect once `leave()` has been awaited, and return the status."""
    messages, sent = [{"type": "http.request", "body": body if type(body) is bytes else json.dumps(body).encode()}], []

    async def receive():
        if messages:
            return messages.pop()
        await leave()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    headers = [(b"authorization", b"Bearer secret")]
    await app({"type": "http", "method": method, "path": path, "query_string": b"", "headers": headers}, receive, send)
    return sent[0]["status"]
