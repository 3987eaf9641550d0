"""The bodies of requests and responses."""

import re
from base64 import b64decode
from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, RootModel

from cbir_faiss.errors import InputError
from cbir_faiss.models import Metadata, Model, Query, Text
from cbir_faiss.service import limits

DATA_URI_START = re.compile(r"\Adata:[^,]*;base64,", re.IGNORECASE)

Marks = Annotated[tuple[Text, ...], Field(max_length=limits.MARKS)]
HitCount = Annotated[int, Field(ge=1, le=limits.HITS, description="How many hits to return.")]


class WithImage(Model):
    """A request that may have an image in its JSON."""

    image: str | None = Field(
        None, description="An image file's bytes in base64, bare or as a `data:` URI. Never a path or a URL."
    )

    def image_bytes(self, upload: bytes | None) -> bytes | None:
        """Return the image that came in the JSON or as an `upload`, if either did."""
        if self.image is None:
            return upload
        if upload is not None:
            raise InputError("image is given twice, as a file and as text.")
        try:
            return b64decode(DATA_URI_START.sub("", "".join(self.image.split())), validate=True)
        except ValueError:
            raise InputError("image must be the bytes of an image file in base64, not a path or a URL.") from None


class SearchRequest(WithImage, Query):
    """A query, with an example to search by."""

    k: HitCount = 20
    offset: int = Field(0, ge=0, le=limits.OFFSET, description="How many of the best hits to pass over.")
    relevant: Marks = Field((), description="Ids marked as good results.")
    irrelevant: Marks = Field((), description="Ids marked as bad results.")


class MetadataChanges(RootModel[dict[str, Metadata]]):
    """For each id, the keys to set. A null value clears its key."""


class BatchRequest(Model):
    queries: list[SearchRequest] = Field(max_length=limits.BATCH)


class Hit(BaseModel):
    id: str
    distance: float
    parts: dict[str, float] = Field(description="Each descriptor's weighted part. They add up to the distance.")
    metadata: Metadata
    score: float | None = Field(description="What set the order, after feedback or a rerank. Higher is better.")


class SearchResponse(BaseModel):
    hits: list[Hit]
    weights: dict[str, float] = Field(description="Each descriptor's weight, after any feedback.")
    components: dict[str, list[float]]
    notes: list[str]


class Problem(BaseModel):
    detail: str = Field(description="One line that names the cause.")


class FailedQuery(Problem):
    status: int = Field(description="The HTTP status that this query would have had by itself.")


class BatchResponse(BaseModel):
    results: list[SearchResponse | FailedQuery]


class StoredImage(BaseModel):
    id: str
    metadata: Metadata
    size: tuple[int, int] = Field(description="The width and height of the upright original, in pixels.")


class UpdatedImage(BaseModel):
    id: str
    metadata: Metadata = Field(description="All of the image's metadata, after the change.")


class Updated(BaseModel):
    updated: int = Field(description="How many images the request named.")


class Listing(BaseModel):
    ids: list[str]
    total: int


class Info(BaseModel):
    total: int
    descriptors: dict[str, dict[str, JsonValue]]
    presets: dict[str, dict[str, JsonValue]]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
