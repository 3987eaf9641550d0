"""The HTTP API. Routes parse, call the index on a lane, and answer."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import xxhash
from fastapi import APIRouter, HTTPException, Path, Request, Response
from fastapi import Query as Parameter
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile

from cbir_faiss.errors import ImageError, InputError
from cbir_faiss.index import Index
from cbir_faiss.models import MAX_COUNT, AnyModel, explain, parse
from cbir_faiss.service import limits, messages
from cbir_faiss.service.answers import Answers
from cbir_faiss.service.lanes import Lanes
from cbir_faiss.service.messages import BatchRequest, SearchRequest
from cbir_faiss.service.metrics import Metrics

Id = Annotated[str, Path(description="An image's id. It may hold slashes.")]
BINARY = {"schema": {"type": "string", "format": "binary"}}
UPLOAD = {
    "schema": {
        "type": "object",
        "required": ["image"],
        "properties": {
            "image": BINARY["schema"],
            "query": {"type": "string", "description": "The other options, as JSON. Each may also be its own field."},
        },
    }
}
WRITE: dict[str, Any] = {"security": [{"token": []}]}
TEXT_FIELDS = ("id", "palette", "preset", "feedback", "rerank")


def _body(content: Mapping[str, Any]) -> dict[str, Any]:
    """Describe a body that the route reads itself, which takes half the time of FastAPI's way."""
    return {"requestBody": {"required": True, "content": content}}


def _json_of(model: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}


def make_routes(index: Index, lanes: Lanes, metrics: Metrics) -> APIRouter:
    routes = APIRouter(responses={code: {"model": messages.Problem} for code in ("4XX", 503)})

    answers = Answers(index)

    @routes.post(
        "/search",
        response_model=messages.SearchResponse,
        openapi_extra=_body(_json_of(SearchRequest) | {"multipart/form-data": UPLOAD}),
    )
    async def search(request: Request) -> Response:
        """Find the images that look like a stored image, a palette or an uploaded image."""
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            query, upload = await _read_upload(request)
            return _respond(await lanes.uploads.run(answers.to_upload, query, upload))
        body = await request.body()
        query = _read_json(SearchRequest, body)
        return _respond(await lanes.for_search(query).run(answers.to_json, query, body))

    @routes.post("/search/batch", response_model=messages.BatchResponse, openapi_extra=_body(_json_of(BatchRequest)))
    async def search_batch(request: Request) -> Response:
        """Run several searches. If one is refused, all are."""
        queries = _read_json(BatchRequest, await request.body()).queries
        # One at a time, so that other requests get their turn in between.
        results = [await lanes.for_search(each).run(answers.to_json, each) for each in queries]
        return _respond(b'{"results":[%s]}' % b",".join(results))

    @routes.get("/images")
    async def list_images(
        offset: Annotated[int, Parameter(ge=0, le=MAX_COUNT)] = 0,
        limit: Annotated[int, Parameter(ge=1, le=limits.HITS)] = 100,
    ) -> messages.Listing:
        """List ids in sorted order."""
        return await lanes.slow.run(lambda: messages.Listing(ids=index.ids(offset, limit), total=len(index)))

    @routes.get("/images/{id:path}")
    async def get_image(id: Id) -> messages.StoredImage:
        """Give an image's metadata."""
        return messages.StoredImage(id=id, metadata=await lanes.quick.run(index.metadata, id))

    @routes.put("/images/{id:path}", openapi_extra=_body({"application/octet-stream": BINARY}) | WRITE)
    async def put_image(
        id: Id, request: Request, metadata: Annotated[str, Parameter(description="A JSON object.")] = "{}"
    ) -> messages.StoredImage:
        """Add or replace an image. It is durable when this answers."""
        image, given = await request.body(), _read_object(metadata, "metadata")

        def add() -> messages.StoredImage:
            index.add(id, image, given)
            return messages.StoredImage(id=id, metadata=index.metadata(id))

        return await lanes.writes.run(add)

    @routes.delete("/images/{id:path}", status_code=204, openapi_extra=WRITE)
    async def delete_image(id: Id) -> None:
        """Remove an image from the index. Its file, if it has one, stays."""
        await lanes.writes.run(index.remove, id)

    @routes.get("/thumbnails/{id:path}", response_class=Response, responses={200: {"content": {"image/jpeg": BINARY}}})
    async def get_thumbnail(id: Id, request: Request) -> Response:
        """Give a small JPEG of a stored image."""
        try:
            jpeg = await lanes.thumbnails.run(index.thumbnail, id)
        except ImageError as error:
            raise HTTPException(404, str(error)) from error
        headers = {"ETag": f'"{xxhash.xxh3_64_hexdigest(jpeg)}"', "Cache-Control": "private, no-cache"}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(jpeg, media_type="image/jpeg", headers=headers)

    @routes.get("/info")
    async def get_info() -> messages.Info:
        """Give the number of images, the descriptors and the presets."""
        return messages.Info(**await lanes.quick.run(index.info))

    @routes.get("/healthz")
    async def get_health() -> messages.Health:
        """Answer 200 if the service is warm and can read its index."""
        await lanes.health.run(len, index)
        return messages.Health()

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def get_metrics() -> Response:
        """Give Prometheus metrics."""
        return Response(await lanes.health.run(lambda: metrics.render(len(index))), media_type=CONTENT_TYPE_LATEST)

    return routes


def _respond(json: bytes) -> Response:
    return Response(json, media_type="application/json")


def _read_json(model: type[AnyModel], body: bytes) -> AnyModel:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _read_object(text: str, name: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := from_json(text), dict):
            return value
    raise InputError(f"{name} must be a JSON object.")


async def _read_upload(request: Request) -> tuple[SearchRequest, bytes | None]:
    options: dict[str, Any] = {}
    upload = None
    async with request.form(max_files=1, max_fields=32) as form:
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                upload = await value.read()
            elif name == "query":
                options |= _read_object(value, name)
            else:
                options[name] = value
                with suppress(ValueError):
                    options[name] = value if name in TEXT_FIELDS else from_json(value)
    return parse(SearchRequest, options), upload
