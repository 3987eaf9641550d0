"""The checks that every request passes before it reaches a route: its caller, its URL and its size."""

import asyncio
from urllib.parse import unquote_to_bytes

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbir_faiss.service import limits
from cbir_faiss.service.access import OPEN_PATHS, Access, Headers

METHODS_WITH_BODY = ("POST", "PUT", "PATCH")


class Guard:
    """ASGI middleware. It reads the whole body, so that a route never waits for a slow client."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._in_flight = self._buffered = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path, headers = scope["path"].removeprefix(scope.get("root_path", "")), dict(reversed(scope["headers"]))
        chunks: list[bytes] = []
        unread: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        self._in_flight += 1
        try:
            self._access.check(scope["method"], path, headers)
            _check_url(scope)
            if self._in_flight > limits.IN_FLIGHT and path != "/healthz":
                raise _busy(f"{limits.IN_FLIGHT} requests")
            if scope["method"] in METHODS_WITH_BODY and not OPEN_PATHS.fullmatch(path):
                await self._read_body(headers, receive, chunks)
                chunks[:] = [b"".join(chunks)]
            unread.append({"type": "http.request", "body": b"".join(chunks)})
            await self._app(scope, replay, send)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(scope, receive, send)
        finally:
            self._in_flight -= 1
            self._buffered -= sum(map(len, chunks))

    async def _read_body(self, headers: Headers, receive: Receive, chunks: list[bytes]) -> None:
        _check_body_size(int(headers.get(b"content-length", 0)))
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
                    _check_body_size(size)
                    if more and self._buffered > limits.BUFFERED_BYTES:
                        raise _busy(f"{limits.BUFFERED_BYTES:,} bytes of uploads")
        except TimeoutError:
            raise HTTPException(408, f"the body took more than {limits.BODY_SECONDS} seconds.") from None


def _check_url(scope: Scope) -> None:
    url = b"?".join((scope.get("raw_path") or b"", scope["query_string"]))
    if len(url) >= limits.URL_BYTES:
        raise HTTPException(
            414, f"the URL must be shorter than {limits.URL_BYTES:,} bytes. Send long values in a multipart body."
        )
    # Bytes that aren't UTF-8 would all be read as U+FFFD, so different ids would become one.
    try:
        unquote_to_bytes(url).decode()
    except UnicodeDecodeError:
        raise HTTPException(422, "ids and other text in the URL must be UTF-8, and this URL is not.") from None


def _check_body_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise HTTPException(413, f"the body is past the limit of {limits.BODY_BYTES:,} bytes.")


def _busy(what: str) -> HTTPException:
    return HTTPException(503, f"the service is at its limit of {what} in flight. Try again.", {"Retry-After": "1"})
