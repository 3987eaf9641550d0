"""What every request must pass before it reaches a route: who may ask, and for how much."""

import asyncio
import hmac
import ipaddress
import re
import time
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbir_faiss.service import limits
from cbir_faiss.service.metrics import Metrics

OPEN_PATHS = re.compile(r"/|/healthz|/page/[\w.-]+")  # they hold nothing of the index
HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(64)
def _names_loopback(host_header: str) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host_header).strip("[]"))


class Guard:
    """ASGI middleware. With `public`, reads need the token too."""

    def __init__(self, app: ASGIApp, token: str | None, public: bool, metrics: Metrics) -> None:
        self._app, self._token, self._public, self._metrics = app, token, public, metrics
        self._in_flight = self._buffered = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, chunks = time.perf_counter(), 500, list[bytes]()

        async def secured(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *HEADERS]
            await send(message)

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        self._in_flight += 1
        try:
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])}
            self._check_caller(scope, headers)
            await self._read_body(scope, headers, receive, chunks)
            waiting: list[Message] = [{"type": "http.request", "body": b"".join(chunks)}]
            await self._app(scope, replay, secured)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(
                scope, receive, secured
            )
        finally:
            self._in_flight -= 1
            self._buffered -= sum(map(len, chunks))
            route = getattr(scope.get("route"), "path", None)
            self._metrics.record(
                f"{scope['method']} {route}" if route and status != 405 else "other",
                status,
                time.perf_counter() - started,
            )

    def _check_caller(self, scope: Scope, headers: dict[str, str]) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if (
            self._token
            and scheme.lower() == "bearer"
            and hmac.compare_digest(given.encode("latin-1"), self._token.encode())
        ):
            return  # no other site's page can have it
        host = headers.get("host", "")
        # Another site can point its own name at 127.0.0.1, and so become "the same origin".
        if not self._public and not _names_loopback(host):
            raise HTTPException(403, "without the token, this service answers only to localhost or a loopback address.")
        writes = scope["method"] in ("PUT", "DELETE")
        if not writes and OPEN_PATHS.fullmatch(scope["path"]):
            return
        origin = headers.get("origin")
        if (origin and origin.partition("://")[2] != host) or headers.get("sec-fetch-site") in (
            "cross-site",
            "same-site",
        ):
            raise HTTPException(403, "another site's page may not use this service.")
        if writes and not self._token:
            raise HTTPException(403, "writes are off. Start the service with CBIR_FAISS_TOKEN set.")
        if writes or self._public:
            raise HTTPException(
                401, "this needs the token, as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
            )

    async def _read_body(self, scope: Scope, headers: dict[str, str], receive: Receive, chunks: list[bytes]) -> None:
        if self._in_flight > limits.IN_FLIGHT and scope["path"] != "/healthz":
            raise _busy(f"{limits.IN_FLIGHT} requests")
        if scope["method"] not in ("POST", "PUT") or OPEN_PATHS.fullmatch(scope["path"]):
            return
        too_large = HTTPException(413, f"the body is past the limit of {limits.BODY_BYTES:,} bytes.")
        if int(headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise too_large
        size, more = 0, True
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                while more:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise HTTPException(400, "the body was cut off.")
                    chunks.append(message.get("body", b""))
                    size, more = size + len(chunks[-1]), message.get("more_body", False)
                    self._buffered += len(chunks[-1])
                    if size > limits.BODY_BYTES:
                        raise too_large
                    if more and self._buffered > limits.BUFFERED_BYTES:
                        raise _busy(f"{limits.BUFFERED_BYTES:,} bytes of uploads")
        except TimeoutError:
            raise HTTPException(408, f"the body took more than {limits.BODY_SECONDS} seconds.") from None


def _busy(what: str) -> HTTPException:
    return HTTPException(503, f"the service is at its limit of {what} in flight. Try again.", {"Retry-After": "1"})
