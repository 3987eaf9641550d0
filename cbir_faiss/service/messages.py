"""The bodies of requests and responses."""

from base64 import b64decode
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from cbir_faiss.errors import InputError
from cbir_faiss.models import Metadata, Model, Query, Text
from cbir_faiss.service import limits

Marks = Annotated[tuple[Text, ...], Field(max_length=limits.MARKS)]


class SearchRequest(Query):
    """A query, with exactly one of `id`, `palette` and `image`."""

    image: str | None = Field(None, description="An image file's bytes in base64; never a path or a URL.")
    k: int = Field(20, ge=1, le=limits.HITS, description="How many hits to return.")
    offset: int = Field(0, ge=0, le=limits.OFFSET, description="How many of the best hits to pass over.")
    relevant: Marks = Field((), description="Ids marked as good results.")
    irrelevant: Marks = Field((), description="Ids marked as bad results.")

    def image_bytes(self) -> bytes | None:
        try:
            return None if self.image is None else b64decode("".join(self.image.split()), validate=True)
        except ValueError:
            raise InputError("image must be the bytes of an image file, in base64.") from None


class BatchRequest(Model):
    queries: list[SearchRequest] = Field(max_length=limits.BATCH)


class Hit(BaseModel):
    id: str
    distance: float
    parts: dict[str, float] = Field(description="Each descriptor's weighted part; they add up to the distance.")
    metadata: Metadata
    score: float | None = Field(description="What set the order, after feedback or a rerank. Higher is better.")


class SearchResponse(BaseModel):
    hits: list[Hit]
    weights: dict[str, float] = Field(description="Each descriptor's weight, after any feedback.")
    components: dict[str, list[float]]
    notes: list[str]


class BatchResponse(BaseModel):
    results: list[SearchResponse]


class StoredImage(BaseModel):
    id: str
    metadata: Metadata


class Listing(BaseModel):
    ids: list[str]
    total: int


class Info(BaseModel):
    total: int
    descriptors: dict[str, dict[str, Any]]
    presets: dict[str, dict[str, Any]]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Problem(BaseModel):
    detail: str
