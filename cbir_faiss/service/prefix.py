"""Serving below a proxy's path prefix, whether or not the proxy strips it."""

import re
from collections.abc import Iterable

from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cbir_faiss.errors import InputError, quoted

ROUTES_WITH_IDS = ("images", "thumbnails")


def clean_prefix(prefix: str) -> str:
    """Return a prefix with one leading slash and no trailing one, or "" for none."""
    steps = [step for step in prefix.split("/") if step]
    if not all(re.fullmatch(r"[\w~-][\w.~-]*", step) for step in steps):
        raise InputError(f"the root path must be a URL's path, such as /photos, not {quoted(prefix)}.")
    return "".join(f"/{step}" for step in steps)


class Prefix:
    """ASGI middleware that puts a stripped prefix back, as ASGI wants `path` to start with `root_path`.

    `route_paths` are the service's own paths. They tell the two cases apart when the prefix is itself one of them:
    below /search, /search/batch was stripped and /search/info was not.
    """

    def __init__(self, app: ASGIApp, prefix: str, route_paths: Iterable[str]) -> None:
        self._app, self._prefix = app, prefix
        self._route_names = set(map(_first_step, route_paths))
        # Below /images, the path /images/images/a could name either of two ids. There the prefix is never put back.
        self._is_required = _first_step(prefix) in ROUTES_WITH_IDS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path, prefix = scope["path"], self._prefix
            if path == prefix and scope["method"] in ("GET", "HEAD"):
                # The page's links are relative, so its address must end in a slash.
                query = scope["query_string"].decode("latin-1")
                await RedirectResponse(f"{prefix}/?{query}" if query else f"{prefix}/")(scope, receive, send)
                return
            has_prefix = path.startswith(f"{prefix}/") and _first_step(path.removeprefix(prefix)) in self._route_names
            if self._is_required and not has_prefix and path != "/healthz":
                detail = f"this service is below {prefix}/. If the proxy strips that, start it without --root-path."
                await JSONResponse({"detail": detail}, 404)(scope, receive, send)
                return
            scope["root_path"], scope["path"] = prefix, path if has_prefix else prefix + path
        await self._app(scope, receive, send)


def _first_step(path: str) -> str:
    return path.split("/")[1]
