"""Separate threads for each kind of work, so that a slow kind never holds up a quick one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request

CLIENT_CLOSED = 499  # nginx's status. Only the log and the metrics see it.

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Lane(ThreadPoolExecutor):
    """A queue of calls, and the threads that work through it."""

    def __init__(self, name: str, threads: int) -> None:
        super().__init__(threads, name)
        self.threads = threads

    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Awaitable[Result]:
        """Call a function in its turn."""
        return asyncio.get_running_loop().run_in_executor(self, function, *arguments)

    def run_for(
        self, request: Request, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Awaitable[Result]:
        """Call a function in its turn, unless the request's client has gone by then."""
        return while_connected(request, self.run(function, *arguments))


class Lanes:
    """The lanes of one worker process. `remote` says that the index is in a database."""

    def __init__(self, remote: bool) -> None:
        # In a folder, one thread that answers in batches beats several that take turns with the GIL.
        self.quick = Lane("quick", 8 if remote else 1)
        self.filtered = Lane("filtered", 8 if remote else 1)
        self.costly = Lane("costly", 2)
        self.small_uploads = Lane("small uploads", 8 if remote else 1)
        self.uploads = Lane("uploads", 2)
        self.models = Lane("models", 1)
        self.matches = Lane("matches", 2)
        self.listings = Lane("listings", 2)
        self.thumbnails = Lane("thumbnails", 2)
        self.writes = Lane("writes", 1)
        self.health = Lane("health", 1)

    def close(self) -> None:
        """Wait for the calls that are running, and drop the rest."""
        for lane in vars(self).values():
            lane.shutdown(cancel_futures=True)


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Await `work`, but cancel it if the client disconnects first. The request's body can't be read afterwards."""
    working, watching = asyncio.ensure_future(work), asyncio.ensure_future(_disconnection(request))
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(CLIENT_CLOSED, "the client closed the connection.")
        return working.result()
    finally:
        working.cancel()
        watching.cancel()


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
