"""Answering searches: from the cache, in a batch with other cheap ones, or alone on a lane that suits their cost."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from pydantic_core import to_json
from starlette.requests import Request

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.cache import Cache
from cbir_faiss.errors import CbirError, ImageError, InputError
from cbir_faiss.index import Index
from cbir_faiss.querying import answer
from cbir_faiss.ranking.results import Hits
from cbir_faiss.service import limits
from cbir_faiss.service.batching import Batcher
from cbir_faiss.service.lanes import Lane, Lanes
from cbir_faiss.service.messages import SearchRequest

CACHED_ANSWERS = 12_000
LONGEST_BODY, LONGEST_ANSWER = 512, 10_000  # in bytes, so that the cache takes at most 130 MB


class Search(NamedTuple):
    """One query, with the file that was uploaded for it or the JSON body that it came in."""

    query: SearchRequest
    upload: bytes | None = None
    body: bytes | None = None

    @property
    def has_image(self) -> bool:
        return self.upload is not None or self.query.image is not None

    @property
    def cache_key(self) -> bytes | None:
        return self.body if self.body and len(self.body) <= LONGEST_BODY else None


class Answer(NamedTuple):
    """A search's hits as JSON, and the commit that they came from."""

    json: bytes
    commit: str


class Answers:
    """The searches of one worker process. Catalogs repeat theirs, so answers are cached until the next commit."""

    def __init__(self, index: Index, lanes: Lanes) -> None:
        self._index, self._lanes = index, lanes
        # A database does a batch's queries one after another, so there each goes to a connection of its own.
        self._batcher = Batcher(lanes.quick, self._answer_if_cheap, 1 if index.is_published else limits.BATCH)
        # The commit is in the key, as a slow search may store its answer after the next commit has been seen.
        self._cache: Cache[tuple[str, bytes | None], Answer] = Cache(CACHED_ANSWERS)
        self._latest_commit = ""

    async def one(self, request: Request, search: Search) -> Answer:
        """Return a search's answer, or raise its error."""
        outcome = await self._finish(request, search, await self._batcher.submit(search))
        if isinstance(outcome, CbirError):
            raise outcome
        return outcome

    async def many(self, request: Request, searches: Sequence[Search]) -> list[Answer | CbirError]:
        """Return each search's answer or its own error."""
        outcomes = await asyncio.gather(*map(self._batcher.submit, searches))
        # The costly ones go one at a time, so that other requests get their turns in between.
        return [await self._finish(request, *each) for each in zip(searches, outcomes, strict=True)]

    async def _finish(self, request: Request, search: Search, outcome: Answer | CbirError | Lane) -> Answer | CbirError:
        return await outcome.run_for(request, self._answer_alone, search) if isinstance(outcome, Lane) else outcome

    def _answer_if_cheap(self, searches: list[Search]) -> list[Answer | CbirError | Lane]:
        """Answer the cached and the cheap searches on one snapshot, and return the lane for each of the others."""
        with self._index.snapshot() as snapshot:
            commit = snapshot.commit
            if commit != self._latest_commit:
                self._latest_commit = commit
                self._cache.clear()
            outcomes: list[Answer | CbirError | Lane] = [
                self._cache.get((commit, search.cache_key)) or self._lane(snapshot, search) for search in searches
            ]
            cheap = [place for place, outcome in enumerate(outcomes) if outcome is self._lanes.quick]
            for place in cheap:
                try:
                    outcomes[place] = self._encode(
                        commit, searches[place], answer(snapshot, searches[place].query, None)
                    )
                except InputError as error:
                    outcomes[place] = error
        return outcomes

    def _answer_alone(self, search: Search) -> Answer | CbirError:
        try:
            image = search.query.image_bytes(search.upload)
            with self._index.snapshot() as snapshot:
                return self._encode(snapshot.commit, search, answer(snapshot, search.query, image))
        except (InputError, ImageError) as error:
            return error

    def _lane(self, snapshot: Snapshot, search: Search) -> Lane | CbirError:
        if search.has_image:
            return self._lanes.uploads
        query = search.query
        costly = query.exact or query.rerank or query.palette or query.relevant or query.irrelevant
        scans = query.shortlist or any(
            isinstance(weight, list) or name == "objects" for name, weight in (query.weights or {}).items()
        )
        return self._lanes.costly if costly or scans or query.offset + query.k > 100 else self._lanes.quick

    def _encode(self, commit: str, search: Search, hits: Hits) -> Answer:
        encoded = Answer(to_json(hits.as_dict()), commit)
        if search.cache_key and len(encoded.json) <= LONGEST_ANSWER:
            self._cache[commit, search.cache_key] = encoded
        return encoded
