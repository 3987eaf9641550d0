"""Hits as JSON. Going by way of `Hits.as_dict` would take a quarter as long as the search itself."""

from functools import lru_cache
from itertools import starmap

import msgspec

from cbir_faiss.backends.interface import Record
from cbir_faiss.ranking.results import Hits

# Half the work of pydantic's encoder. It takes no NumPy float by itself.
to_json = msgspec.json.Encoder(enc_hook=float).encode

CACHED_RECORDS, LONGEST_CACHED = 20_000, 500  # in characters of metadata, so that the cache stays small


class _Hit(msgspec.Struct, gc=False):
    id: str
    distance: float
    parts: msgspec.Struct
    metadata: msgspec.Raw
    score: float | None


def hits_json(hits: Hits) -> bytes:
    """Return the JSON of `hits.as_dict()`."""
    breakdown = hits[0].breakdown if hits else None
    parts = starmap(_parts_type(breakdown.names), breakdown.weighted) if breakdown else ()
    encoded = [
        _Hit(
            hit.id,
            hit.distance,
            own,
            _cached(hit.record) if len(hit.record.given) <= LONGEST_CACHED else _metadata(hit.record),
            hit.score,
        )
        for hit, own in zip(hits, parts, strict=True)
    ]
    return to_json({"hits": encoded, "weights": hits.weights, "components": hits.components, "notes": hits.notes})


@lru_cache(256)
def _parts_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    fields = {f"part{number}": name for number, name in enumerate(names)}
    return msgspec.defstruct("Parts", fields, rename=fields, gc=False)


def _metadata(record: Record) -> msgspec.Raw:
    return msgspec.Raw(to_json(record.metadata()))


_cached = lru_cache(CACHED_RECORDS)(_metadata)
