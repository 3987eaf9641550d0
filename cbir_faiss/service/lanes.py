"""Separate threads for each kind of work, so that a slow kind never holds up a quick one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, TypeVarTuple

from cbir_faiss.service.messages import SearchRequest

PATIENCE = 0.005  # seconds

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Lane(ThreadPoolExecutor):
    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Awaitable[Result]:
        return asyncio.get_running_loop().run_in_executor(self, function, *arguments)


class QuickLane(Lane):
    """The event loop sleeps while the calls that arrived together run, for up to `PATIENCE`.

    Awake, it would take the GIL at each of a search's many short releases, which costs more than the search.
    """

    def __init__(self) -> None:
        super().__init__(1)
        self._newest: Future[Any] | None = None

    async def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        future = self.submit(function, *arguments)
        self._newest = future
        await asyncio.sleep(0)
        newest, self._newest = self._newest, None
        if newest:
            with suppress(TimeoutError):
                newest.exception(PATIENCE)
        return future.result() if future.done() else await asyncio.wrap_future(future)


class Lanes:
    def __init__(self, remote: bool) -> None:
        self.quick = Lane(8) if remote else QuickLane()
        self.slow = Lane(2)
        self.uploads = Lane(2)  # this bounds the memory that decoding takes
        self.thumbnails = Lane(2)
        self.writes = Lane(1)
        self.health = Lane(1)

    def for_search(self, query: SearchRequest) -> Lane:
        if query.image is not None:
            return self.uploads
        costly = query.exact or query.rerank or query.palette or query.relevant or query.irrelevant or query.where
        scans = query.shortlist or any(
            isinstance(weight, list) or name == "objects" for name, weight in (query.weights or {}).items()
        )
        return self.slow if costly or scans or query.offset + query.k > 100 else self.quick

    def close(self) -> None:
        for lane in vars(self).values():
            lane.shutdown()
