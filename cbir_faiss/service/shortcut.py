"""The way to the search route that leaves out FastAPI's routing, which takes a quarter as long as a search."""

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from cbir_faiss.errors import CbirError
from cbir_faiss.service.refusals import refuse


class Shortcut:
    """ASGI middleware for one POST route with a fixed path, whose endpoint takes the request and gives a response."""

    def __init__(self, app: ASGIApp, route: APIRoute) -> None:
        self._app, self._route = app, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] != self._route.path:
            await self._app(scope, receive, send)
            return
        scope["route"], request = self._route, Request(scope, receive)
        try:
            response = await self._route.endpoint(request)
        except CbirError as error:
            response = await refuse(request, error)
        await response(scope, receive, send)
