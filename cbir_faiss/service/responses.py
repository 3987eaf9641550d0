"""What happens to every response: it gets the security headers, is counted, and may be logged."""

import logging
import time
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbir_faiss.service.metrics import Metrics

HEADERS = [
    (b"cache-control", b"private, no-cache"),  # the index may change, and an upgrade changes the page's files
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
]

access_log = logging.getLogger("cbir_faiss.service.requests")


class Finish:
    """ASGI middleware. It lies outside the others, so that it sees their refusals too."""

    def __init__(self, app: ASGIApp, metrics: Metrics, log_requests: bool) -> None:
        self._app, self._metrics, self._log_requests = app, metrics, log_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, method, path = time.perf_counter(), 500, scope["method"], scope["path"]

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            seconds = time.perf_counter() - started
            # The route's pattern and not the path, or each id would add a time series.
            route = getattr(scope.get("route"), "path_format", None)
            self._metrics.record(f"{method} {route}" if route and status != 405 else "other", status, seconds)
            if self._log_requests:
                client = (scope.get("client") or "-")[0]
                # Quoted, so that an id can't forge a line.
                access_log.info("%s %s %s %d %.1f ms", client, method, quote(path), status, 1000 * seconds)
