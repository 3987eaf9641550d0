"""Reading requests that carry an image: as JSON, as a multipart form, or as the image's own bytes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

from pydantic import JsonValue, ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.requests import Request

from cbir_faiss.errors import InputError
from cbir_faiss.models import AnyModel, Metadata, explain, parse
from cbir_faiss.service.messages import WithImage

JSON_START = re.compile(rb"\s*[{\[]")
JSON_FIELDS = ("query", "metadata")
TEXT_FIELDS = ("id", "image", "palette", "text", "preset", "feedback", "rerank", "group_by")
"""In a form or a URL these are plain text, so that the id 42 isn't read as a number. Other options are JSON."""

AnyRequest = TypeVar("AnyRequest", bound=WithImage)


async def read_query(request: Request, model: type[AnyRequest]) -> tuple[AnyRequest, bytes | None, bytes | None]:
    """Return a request's options, the image if it came as a file, and the body if it is JSON."""
    content_type = _content_type(request)
    in_url = request.query_params.multi_items() if request.scope["query_string"] else []
    if content_type.startswith("multipart/"):
        fields, upload = await _read_form(request)
        return parse(model, _options(in_url + fields)), upload, None
    body = await request.body()
    # The content type alone can't tell: curl calls both JSON and a file a form, and fetch calls JSON text.
    if "json" not in content_type and not JSON_START.match(body):
        return parse(model, _options(in_url)), body or None, None
    for name, _ in in_url:
        if name in model.model_fields or name == "query":
            raise InputError(f"{name}: with a JSON body, options go in the body and not in the URL.")
    return read_json(model, body), None, body


async def read_addition(request: Request, metadata: str | None) -> tuple[bytes, Metadata]:
    """Return the image to add and its metadata. `metadata` is what the URL gave, if anything."""
    image: bytes | None = await request.body()
    if _content_type(request).startswith("multipart/"):
        fields, image = await _read_form(request)
        for name, value in fields:
            if name != "metadata" or metadata is not None:
                raise InputError(f"{name}: the form takes only the file, and the metadata once.")
            metadata = value
    if image is None:
        raise InputError("the form has no file. Send the image as one.")
    return image, {} if metadata is None else read_object(metadata, "metadata")


def read_json(model: type[AnyModel], body: bytes) -> AnyModel:
    """Validate a JSON body, and report its first fault in one line."""
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def read_object(text: str | bytes, name: str) -> dict[str, JsonValue]:
    """Parse a JSON object. `name` is what an error calls it."""
    try:
        value = from_json(text)
    except ValueError as error:
        raise InputError(f"{name} must be a JSON object: {error}.") from None
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a JSON object.")
    return value


def _content_type(request: Request) -> str:
    return request.headers.get("content-type", "").lower()


async def _read_form(request: Request) -> tuple[list[tuple[str, str]], bytes | None]:
    """Return a multipart form's text fields, and its image."""
    fields, upload = [], None
    async with request.form(max_files=2, max_fields=32) as form:
        for name, value in form.multi_items():
            if not isinstance(value, UploadFile):
                fields.append((name, value))
            elif name in JSON_FIELDS:  # as curl -F metadata=@item.json sends it
                try:
                    fields.append((name, (await value.read()).decode()))
                except UnicodeDecodeError:
                    raise InputError(f"{name} must be a JSON object, in UTF-8.") from None
            elif upload is None:
                upload = await value.read()
            else:
                raise InputError("the form has two images. Send one.")
    return fields, upload


def _options(fields: Iterable[tuple[str, str]]) -> dict[str, JsonValue]:
    """Return the options in text fields. Each is a field of its own, or a key of the JSON field `query`."""
    options: dict[str, JsonValue] = {}
    for name, text in fields:
        given = read_object(text, name) if name == "query" else {name: _value(name, text)}
        if repeated := sorted(given.keys() & options.keys()):
            raise InputError(f"{repeated[0]} is given twice. Give it once, and write a list as JSON.")
        options |= given
    return options


def _value(name: str, text: str) -> JsonValue:
    value: JsonValue = text
    if name not in TEXT_FIELDS:
        with suppress(ValueError):  # the model then says what the option takes
            value = from_json(text)
    return value
