"""Loading all that searches need before the service takes its first request."""

from contextlib import suppress

import numpy as np

from cbir_faiss.descriptors.presets import EMBEDDING_TYPES
from cbir_faiss.errors import InputError
from cbir_faiss.index import Index
from cbir_faiss.matching.search import MatchQuery, find_matches
from cbir_faiss.vectors.extraction import Extractor


def warm_up(index: Index) -> None:
    """Load the models, the descriptors' code and the FAISS indexes. Raise a CbirError if a model can't be loaded."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    with index.snapshot() as snapshot:
        row_format = snapshot.row_format
    if models := [name for name, spec in row_format.specs.items() if spec.type in EMBEDDING_TYPES]:
        Extractor(row_format, models).one(noise)
    # An index may not support every kind of search, and still serves the others.
    with suppress(InputError):
        index.extract(noise)
    with suppress(InputError):
        index.search(text="a photo")
    with suppress(InputError), index.snapshot() as snapshot:
        find_matches(snapshot, MatchQuery(), noise)
    for preset in index.info()["presets"]:
        with suppress(InputError):
            index.search_many(ids=index.ids(limit=1), preset=preset)
