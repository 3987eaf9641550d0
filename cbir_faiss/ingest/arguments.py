"""The types of the arguments that change an index. They are apart from the code, which a search never loads."""

from collections.abc import Mapping
from typing import Literal, TypeAlias
from uuid import UUID

from cbir_faiss.images.sources import FilePath, ImageSource
from cbir_faiss.models import Config, Id
from cbir_faiss.vectors.arrays import Features

TIMEOUT = 30.0  # the default for one download, in seconds

ConfigSource: TypeAlias = FilePath | Mapping[str, object] | Config
"""A TOML file of descriptors, or the same as a dict."""

GivenMetadata: TypeAlias = Mapping[str, object]
"""JSON values by key. Decimals, dates, UUIDs, sets and NumPy values are converted."""

# To a type checker, a dict with str keys is no Mapping[Id, ...], so each kind of key is spelled out.
MetadataSource: TypeAlias = (
    FilePath | Mapping[str, GivenMetadata] | Mapping[int, GivenMetadata] | Mapping[UUID, GivenMetadata]
)
"""A CSV or JSON Lines file with an `id` column, or metadata by id."""

ImagesById: TypeAlias = Mapping[str, ImageSource] | Mapping[int, ImageSource] | Mapping[UUID, ImageSource]

Addition: TypeAlias = (
    tuple[Id, ImageSource]
    | tuple[Id, ImageSource, GivenMetadata | None]
    | tuple[Id, ImageSource, GivenMetadata | None, Features | None]
)
"""An id and an image, then optionally its metadata and its supplied vectors."""

VectorMetric: TypeAlias = Literal["cosine", "euclidean", "intersection"]
