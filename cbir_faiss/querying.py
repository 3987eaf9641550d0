"""From what a caller asks with (an image, features, an id or a palette) to hits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError
from cbir_faiss.models import Query
from cbir_faiss.ranking.engine import search
from cbir_faiss.ranking.plan import make_plan
from cbir_faiss.ranking.probe import Probe
from cbir_faiss.ranking.results import Hits
from cbir_faiss.vectors.arrays import Features

if TYPE_CHECKING:
    from cbir_faiss.images.decode import ImageSource

Example: TypeAlias = "ImageSource | Features"


def answer(snapshot: Snapshot, query: Query, example: "Example | None") -> Hits:
    given = (example is not None) + (query.id is not None) + (query.palette is not None)
    if given > 1 or not (given or query.relevant):
        raise InputError("search by exactly one of an image, an id or a palette.")
    if (query.box or query.ignore_background) and (example is None or isinstance(example, Mapping)):
        raise InputError("box and ignore_background work on an image, not on an id, a palette or features.")
    if query.palette is not None:
        example, query = _from_palette(snapshot, query, query.palette)
    plan = make_plan(snapshot, query)
    if example is None:
        slots = snapshot.find_with([query.relevant[0] if query.id is None else query.id], plan.names)
        own = None if query.id is None else int(slots[0])
        return search(Probe(snapshot, snapshot.read(slots)[0], own), plan, query)
    if not isinstance(example, Mapping):
        from cbir_faiss.vectors.extraction import Extractor

        example = Extractor(snapshot.row_format, plan.names, query.box, query.ignore_background).one(example).features
    return search(Probe(snapshot, snapshot.row_format.pack(example, plan.names)), plan, query)


def _from_palette(snapshot: Snapshot, query: Query, palette: str) -> tuple[Features, Query]:
    from cbir_faiss.descriptors.palette import palette_features
    from cbir_faiss.descriptors.registry import TYPES

    specs = snapshot.row_format.specs
    usable = (name for name in specs if specs[name].type in TYPES and name not in snapshot.missing)
    features, weights = palette_features(palette, {name: specs[name].descriptor for name in usable})
    if query.weights is None:
        if query.preset is not None:
            chosen = make_plan(snapshot, query).weighting.weights
            weights = {name: weight for name, weight in chosen.items() if name in features} or chosen
        query = query.model_copy(update={"weights": weights})
    if unknown := [name for name in make_plan(snapshot, query).names if name not in features]:
        raise InputError(f'a palette says nothing about "{unknown[0]}". Weight any of: {", ".join(features)}.')
    return features, query
