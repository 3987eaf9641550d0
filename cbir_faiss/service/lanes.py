"""Separate threads for each kind of work, so that a slow kind never holds up a quick one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from cbir_faiss.service.messages import SearchRequest

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Lane(ThreadPoolExecutor):
    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Awaitable[Result]:
        return asyncio.get_running_loop().run_in_executor(self, function, *arguments)


class Lanes:
    def __init__(self, remote: bool) -> None:
        self.quick = Lane(8 if remote else 1)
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
