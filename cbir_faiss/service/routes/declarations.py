"""Parameters that several routes take, and OpenAPI descriptions of the bodies that routes read themselves."""

from typing import Annotated

from fastapi import Path
from pydantic import BaseModel, JsonValue
from starlette.convertors import PathConvertor, register_url_convertor

Schema = dict[str, JsonValue]


class IdConvertor(PathConvertor):
    """The whole rest of the path. In some versions of Starlette, `path` drops a final newline from it."""

    regex = r"[\s\S]*"


register_url_convertor("image_id", IdConvertor())

ID = "{id:image_id}"
Id = Annotated[str, Path(description="An image's id. It may hold slashes.")]

BINARY: Schema = {"type": "string", "format": "binary"}
RAW_IMAGE: dict[str, Schema] = {"application/octet-stream": BINARY}
JPEG: dict[int | str, Schema] = {200: {"content": {"image/jpeg": {"schema": BINARY}}}}
NEEDS_TOKEN: Schema = {"security": [{"token": []}]}


def request_body(schemas: dict[str, Schema]) -> Schema:
    """Describe a body by its schema for each content type."""
    return {"requestBody": {"required": True, "content": {kind: {"schema": each} for kind, each in schemas.items()}}}


def json_of(model: type[BaseModel]) -> dict[str, Schema]:
    """Describe JSON of a model."""
    return {"application/json": {"$ref": f"#/components/schemas/{model.__name__}"}}


def form_with(field: str, description: str) -> dict[str, Schema]:
    """Describe a multipart form of an image and one text field."""
    properties: Schema = {"image": BINARY, field: {"type": "string", "description": description}}
    return {"multipart/form-data": {"type": "object", "required": ["image"], "properties": properties}}
