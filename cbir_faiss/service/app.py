"""The ASGI application around one open index."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from cbir_faiss import errors
from cbir_faiss.index import Index
from cbir_faiss.service.guard import Guard
from cbir_faiss.service.lanes import Lanes
from cbir_faiss.service.messages import BatchRequest
from cbir_faiss.service.metrics import Metrics
from cbir_faiss.service.refusals import refuse
from cbir_faiss.service.routes import make_routes

PAGE = Path(__file__).with_name("page")


class Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        # The search routes read their own bodies, so FastAPI doesn't know those models.
        batch = BatchRequest.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= batch.pop("$defs") | {BatchRequest.__name__: batch}
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document


def create_app(index: Index, *, token: str | None = None, public: bool = False) -> FastAPI:
    """Return the service. Writes need `token`; so do reads if it is `public`, that is, not on loopback."""
    lanes, metrics = Lanes(remote=index.is_published), Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await lanes.slow.run(_warm_up, index)
        gc.freeze()  # or each full collection would hold requests up while it walks all that was imported
        yield
        lanes.close()

    # No /docs: FastAPI's page for it loads scripts from a CDN.
    app = Service(title="cbir-faiss", version=version("cbir-faiss"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.include_router(make_routes(index, lanes, metrics))
    app.mount("/page", StaticFiles(directory=PAGE))
    app.add_route("/", lambda _: FileResponse(PAGE / "index.html"), include_in_schema=False)
    app.add_exception_handler(errors.CbirError, refuse)
    app.add_exception_handler(RequestValidationError, refuse)
    app.add_middleware(Guard, token=token, public=public, metrics=metrics)
    return app


def _warm_up(index: Index) -> None:
    """Load the FAISS indexes and the descriptors' code, so that the first request doesn't."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    with suppress(errors.InputError):
        index.extract(noise)
    for preset in index.info()["presets"]:
        with suppress(errors.InputError):
            index.search_many(ids=index.ids(limit=1), preset=preset)
