"""Search by image on FAISS, with weights chosen per query."""

from cbir_faiss.errors import (
    CbirError,
    DamagedIndexError,
    ImageError,
    ImageTooLargeError,
    IndexBusyError,
    InputError,
    MissingExtraError,
    StorageError,
    UnknownIdError,
)
from cbir_faiss.export import rescaled_query
from cbir_faiss.index import Index
from cbir_faiss.ingest.report import BuildReport
from cbir_faiss.models import Query, Ranking
from cbir_faiss.search.results import Hit, Hits

__all__ = [
    "BuildReport",
    "CbirError",
    "DamagedIndexError",
    "Hit",
    "Hits",
    "ImageError",
    "ImageTooLargeError",
    "Index",
    "IndexBusyError",
    "InputError",
    "MissingExtraError",
    "Query",
    "Ranking",
    "StorageError",
    "UnknownIdError",
    "rescaled_query",
]
