"""Searches, answered in JSON. A catalog asks for the same "more like this" all day, so those are kept."""

from pydantic_core import to_json

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.cache import Cache
from cbir_faiss.errors import InputError
from cbir_faiss.index import Index
from cbir_faiss.querying import answer
from cbir_faiss.service.messages import SearchRequest

KEPT = 12_000
LONGEST_BODY, LONGEST_ANSWER = 512, 10_000  # bytes, so that all take at most 130 MB


class Answers:
    """A kept answer lasts until the index's next commit, so none is ever stale."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._kept: tuple[object, Cache[bytes, bytes]] = (None, Cache(KEPT))

    def to_upload(self, query: SearchRequest, upload: bytes | None) -> bytes:
        if query.image is not None:
            raise InputError("in a multipart body, send the image as a file.")
        with self._index.snapshot() as snapshot:
            return _search(snapshot, query, upload)

    def to_json(self, query: SearchRequest, body: bytes = b"") -> bytes:
        """Answer a query that came as JSON. `body` is that JSON, if the answer may be kept."""
        with self._index.snapshot() as snapshot:
            version, kept = self._kept
            if version != snapshot.version:
                self._kept = _, kept = snapshot.version, Cache(KEPT)
            found = kept.get(body) or _search(snapshot, query, query.image_bytes())
        if 0 < len(body) <= LONGEST_BODY and len(found) <= LONGEST_ANSWER:
            kept[body] = found
        return found


def _search(snapshot: Snapshot, query: SearchRequest, image: bytes | None) -> bytes:
    return to_json(answer(snapshot, query, image).as_dict())
