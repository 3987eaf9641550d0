"""The bodies of requests and responses."""

import re
from base64 import b64decode
from typing import Annotated, Literal

from pydantic import BaseModel, Field, RootModel

from cbir_faiss.backends.interface import KeyKind
from cbir_faiss.errors import InputError
from cbir_faiss.matching.search import MatchQuery
from cbir_faiss.models import Ids, Metadata, Model, Query
from cbir_faiss.service import limits

DATA_URI_START = re.compile(r"\Adata:[^,]*;base64,", re.IGNORECASE)

Marks = Annotated[Ids, Field(max_length=limits.MARKS)]
HitCount = Annotated[int, Field(ge=1, le=limits.HITS, description="How many hits to return.")]
Size = Annotated[tuple[int, int], Field(description="The upright image's width and height, in pixels.")]
Corners = list[tuple[float, float]]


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


class MatchRequest(WithImage, MatchQuery):
    """An image or an id, whose edited copies and originals are wanted."""

    k: HitCount = 20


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


class Match(BaseModel):
    id: str
    score: float = Field(description="From 0 to 1. Higher is better.")
    region: Corners = Field(description="The corners of what the two share, in the stored image's upright pixels.")
    query_region: Corners = Field(description="The same corners, in the query's upright pixels.")
    size: Size
    metadata: Metadata


class MatchResponse(BaseModel):
    hits: list[Match]
    query_size: Size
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
    size: Size


class UpdatedImage(BaseModel):
    id: str
    metadata: Metadata = Field(description="All of the image's metadata, after the change.")


class Updated(BaseModel):
    updated: int = Field(description="How many images the request named.")


class Listing(BaseModel):
    ids: list[str]
    total: int = Field(description="How many images meet the filter.")
    commit: str
    notes: list[str]


class MetadataKeys(BaseModel):
    keys: dict[str, KeyKind] = Field(description="Each key's kind. A range can filter numbers and dates.")


class MetadataValues(BaseModel):
    values: list[str] = Field(description="As text, commonest first.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
