"""Closing connections whose clients have gone silent. Uvicorn does so only while nothing follows a response."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cbir_faiss.service import limits


class Connection(HttpToolsProtocol):
    """Uvicorn's HTTP protocol, with limits on a request's head and on how long a client may keep us waiting."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = transport
        self._requests = self._responses = self._url_bytes = self._head_bytes = 0
        self._reading_head = False
        self._check_later((0, 0))

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        self._head_bytes = self._head_bytes + len(data) if self._reading_head else 0
        if self._head_bytes > limits.HEADER_BYTES:
            self._socket.abort()

    def on_message_begin(self) -> None:
        self._reading_head, self._url_bytes = True, 0
        super().on_message_begin()

    def on_url(self, url: bytes) -> None:
        # The parser would reject a longer URL with no reason. Cut at the limit, it reaches `Guard`, which gives one.
        url = url[: limits.URL_BYTES - self._url_bytes]
        self._url_bytes += len(url)
        super().on_url(url)

    def on_headers_complete(self) -> None:
        self._reading_head, self._head_bytes = False, 0
        self._requests += 1
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        self._responses += 1
        super().on_response_complete()

    def _check_later(self, progress: tuple[int, int]) -> None:
        self._timer = asyncio.get_running_loop().call_later(limits.SILENT_SECONDS, self._check, progress)

    def _check(self, earlier: tuple[int, int]) -> None:
        """Close the connection if it is the client's turn, to send a request or take a response, and nothing moved."""
        unsent = self._socket.get_write_buffer_size()
        progress = (self._responses, unsent)
        if progress == earlier and (unsent or self._requests == self._responses):
            self._socket.abort()
        else:
            self._check_later(progress)
