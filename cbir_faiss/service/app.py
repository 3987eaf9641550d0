"""The ASGI application around one open index."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.routing import Mount, Route

from cbir_faiss.errors import CbirError
from cbir_faiss.index import Index
from cbir_faiss.service.access import Access
from cbir_faiss.service.guard import Guard
from cbir_faiss.service.lanes import Lanes
from cbir_faiss.service.messages import BatchRequest, MatchRequest, MetadataChanges, Problem
from cbir_faiss.service.metrics import Metrics
from cbir_faiss.service.prefix import Prefix, clean_prefix
from cbir_faiss.service.refusals import refuse
from cbir_faiss.service.responses import Finish
from cbir_faiss.service.routes import images, searching, status, writing

PAGE = Path(__file__).with_name("page")
# Routes parse these themselves, which takes half the time of FastAPI's way and works under any content type.
REQUEST_MODELS = (BatchRequest, MatchRequest, MetadataChanges)


class Service(FastAPI):
    """FastAPI, with the parts of our OpenAPI document that it can't infer."""

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        for model in REQUEST_MODELS:
            schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
            document["components"]["schemas"] |= schema.pop("$defs", {}) | {model.__name__: schema}
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document


def create_app(
    index: Index,
    *,
    token: str | None = None,
    public: bool = False,
    allowed_hosts: Iterable[str] = (),
    root_path: str = "",
    log_requests: bool = False,
    on_shutdown: Callable[[], None] = lambda: None,
) -> FastAPI:
    """Return the HTTP API and the search page for an index.

    Args:
        index: The index to serve.
        token: The bearer token that writes need. Without one, writes are off.
        public: Whether other machines can connect, in which case reads need the token too.
        allowed_hosts: Names besides localhost under which a service that isn't public answers without the token.
        root_path: The path below which a proxy shows the service.
        log_requests: Whether to log each request to `cbir_faiss.service.requests`, at the level INFO.
        on_shutdown: Called once the last request has finished.

    Raises:
        InputError: `root_path` is not a URL's path.
    """
    lanes, metrics = Lanes(remote=index.is_published), Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        lanes.close()
        on_shutdown()

    app = Service(
        title="cbir-faiss",
        version=version("cbir-faiss"),
        lifespan=lifespan,
        responses={code: {"model": Problem} for code in ("4XX", 503)},
        exception_handlers={CbirError: refuse, RequestValidationError: refuse},
        redirect_slashes=False,  # behind a proxy, the redirect would name an internal address
        docs_url=None,  # FastAPI's pages for the API load scripts from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # or each request would look for OpenTelemetry
    )
    searching.add_routes(app.router, index, lanes)
    images.add_routes(app.router, index, lanes)
    writing.add_routes(app.router, index, lanes)
    status.add_routes(app.router, index, lanes, metrics)
    app.mount("/page", StaticFiles(directory=PAGE))
    app.add_route("/", lambda _: FileResponse(PAGE / "index.html"), include_in_schema=False)

    # Each of these goes around the ones before it.
    app.add_middleware(Guard, access=Access(token, public, allowed_hosts))
    if prefix := clean_prefix(root_path):
        paths = [route.path for route in app.routes if isinstance(route, Route | Mount)]
        app.add_middleware(Prefix, prefix=prefix, route_paths=paths)
    app.add_middleware(Finish, metrics=metrics, log_requests=log_requests)
    return app
