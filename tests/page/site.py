"""The real service, in this process, where a test can watch it, slow it down and stop it."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import uvicorn

from cbir_faiss.service.app import create_app
from tests.page.person import eventually


class Site:
    def __init__(self, index, **options):
        self.index, self.requests = index, []
        self._options, self._port, self._held = options, 0, None

    def __enter__(self):
        self._app = create_app(self.index, **self._options)
        listener = socket.create_server(("127.0.0.1", self._port))
        self._port = listener.getsockname()[1]
        self._server = uvicorn.Server(uvicorn.Config(self._serve, interface="asgi3", loop="asyncio", log_config=None))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()
        eventually(lambda: self._server.started, True)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    @property
    def address(self):
        return f"http://127.0.0.1:{self._port}{self._options.get('root_path', '')}/"

    @contextmanager
    def stopped(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    @contextmanager
    def holding(self, path):
        """Keep the requests for a path waiting."""
        self._held = path
        try:
            yield
        finally:
            self._held = None

    async def _serve(self, scope, receive, send):
        if scope["type"] == "http":
            self.requests.append(scope["path"])
            while scope["path"] == self._held:
                await asyncio.sleep(0.01)
        await self._app(scope, receive, send)
