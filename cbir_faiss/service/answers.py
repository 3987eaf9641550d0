"""Answering searches: from the cache, in a batch with other quick ones, or alone on a lane that suits their cost."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import NamedTuple, TypeAlias

from starlette.requests import Request

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.cache import Cache
from cbir_faiss.descriptors.presets import EMBEDDING_TYPES
from cbir_faiss.errors import CbirError, ImageError, InputError
from cbir_faiss.index import Index
from cbir_faiss.querying import answer, answer_all, is_quick, resolve
from cbir_faiss.ranking.results import Hits
from cbir_faiss.service import limits
from cbir_faiss.service.batching import Batcher
from cbir_faiss.service.encoding import hits_json
from cbir_faiss.service.lanes import Lane, Lanes, while_connected
from cbir_faiss.service.messages import SearchRequest

CACHED_ANSWERS = 12_000
LONGEST_BODY, LONGEST_ANSWER = 512, 10_000  # in bytes, so that the cache takes at most 130 MB
SMALL_UPLOAD_BYTES, SMALL_UPLOADS = 150_000, 8  # such files decode in about a millisecond; so many make a batch


class Search(NamedTuple):
    """One query, with the file that was uploaded for it or the JSON body that it came in."""

    query: SearchRequest
    upload: bytes | None = None
    body: bytes | None = None

    @property
    def has_image(self) -> bool:
        return self.upload is not None or self.query.image is not None

    @property
    def has_small_image(self) -> bool:
        return self.has_image and len(self.upload or self.query.image or "") <= SMALL_UPLOAD_BYTES

    @property
    def cache_key(self) -> bytes | None:
        return self.body if self.body and len(self.body) <= LONGEST_BODY else None


class Quick(NamedTuple):
    """A search that is quick enough to be answered in a batch."""

    query: SearchRequest
    image: bytes | None


class Answer(NamedTuple):
    """A search's hits as JSON, and the commit that they came from."""

    json: bytes
    commit: str


Outcome: TypeAlias = Answer | CbirError


class Answers:
    """The searches of one worker process. Catalogs repeat theirs, so answers are cached until the next commit."""

    def __init__(self, index: Index, lanes: Lanes) -> None:
        self._index, self._lanes = index, lanes
        # A database would run a batch's queries one after another, so there each gets a connection of its own.
        largest = 1 if index.is_published else limits.BATCH
        self._plain = Batcher(lanes.quick, self._answer_if_quick, largest)
        self._filtered = Batcher(lanes.filtered, self._answer_if_quick, largest)
        self._small_uploads = Batcher(lanes.small_uploads, self._answer_if_quick, min(largest, SMALL_UPLOADS))
        # The commit is in the key, as a slow search may store its answer after the next commit has been seen.
        self._cache: Cache[tuple[str, bytes | None], Answer] = Cache(CACHED_ANSWERS)
        self._latest_commit = ""

    async def one(self, request: Request, search: Search) -> Answer:
        """Return a search's answer, or raise its error."""
        outcome = await self._finish(request, search, await self._submit(request, search))
        if isinstance(outcome, CbirError):
            raise outcome
        return outcome

    async def many(self, request: Request, searches: Sequence[Search]) -> list[Outcome]:
        """Return each search's answer or its own error."""
        batched = asyncio.gather(*(self._batcher(search).submit(search) for search in searches))
        outcomes = await while_connected(request, batched)
        # The slow ones go one at a time, so that other requests get their turns in between.
        return [await self._finish(request, *each) for each in zip(searches, outcomes, strict=True)]

    def _batcher(self, search: Search) -> Batcher[Search, Outcome | Lane]:
        if search.has_small_image:
            return self._small_uploads
        # The first use of a filter or a grouping may read the metadata of every image.
        return self._filtered if search.query.where or search.query.group_by else self._plain

    def _submit(self, request: Request, search: Search) -> Awaitable[Outcome | Lane]:
        batcher = self._batcher(search)
        # A plain search takes little more time than watching its client would.
        return batcher.submit(search) if batcher is self._plain else while_connected(request, batcher.submit(search))

    async def _finish(self, request: Request, search: Search, outcome: Outcome | Lane) -> Outcome:
        return await outcome.run_for(request, self._answer_alone, search) if isinstance(outcome, Lane) else outcome

    def _answer_if_quick(self, searches: list[Search]) -> list[Outcome | Lane]:
        """Answer the cached and the quick searches on one snapshot, and return the lane for each of the others."""
        with self._index.snapshot() as snapshot:
            commit = snapshot.commit
            if commit != self._latest_commit:
                self._latest_commit = commit
                self._cache.clear()
            known = [self._cache.get((commit, each.cache_key)) or self._sort(snapshot, each) for each in searches]
            found = iter(answer_all(snapshot, (each for each in known if isinstance(each, Quick))))
        return [
            self._encode(commit, search, next(found)) if isinstance(outcome, Quick) else outcome
            for search, outcome in zip(searches, known, strict=True)
        ]

    def _answer_alone(self, search: Search) -> Outcome:
        try:
            image = search.query.image_bytes(search.upload)
            with self._index.snapshot() as snapshot:
                return self._encode(snapshot.commit, search, answer(snapshot, search.query, image))
        except (InputError, ImageError) as error:
            return error

    def _sort(self, snapshot: Snapshot, search: Search) -> Quick | Lane | InputError:
        """Return a search as quick, or else the lane for it by its resolved plan, or its error."""
        lanes, query = self._lanes, search.query
        try:
            if query.text is not None:
                return lanes.models
            if not search.has_image:
                return Quick(query, None) if is_quick(snapshot, query) else lanes.costly
            specs, plan = snapshot.row_format.specs, resolve(snapshot, query, has_example=True)
            if any(specs[name].type in EMBEDDING_TYPES for name in plan.names):
                return lanes.models
            quick = search.has_small_image and is_quick(snapshot, query)
            return Quick(query, query.image_bytes(search.upload)) if quick else lanes.uploads
        except InputError as error:
            return error

    def _encode(self, commit: str, search: Search, hits: Hits | CbirError) -> Outcome:
        if isinstance(hits, CbirError):
            return hits
        encoded = Answer(hits_json(hits), commit)
        if search.cache_key and len(encoded.json) <= LONGEST_ANSWER:
            self._cache[commit, search.cache_key] = encoded
        return encoded
