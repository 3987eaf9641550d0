"""Handling requests that arrive together in one call."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from cbir_faiss.service.lanes import Lane

LOOP_TURNS = 3

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Whenever a thread of the lane is free, it takes the items that are waiting, up to `largest`.

    No timer waits for a batch to fill: a lone item starts within microseconds, and batches grow with the load.
    `function` returns a result for each item of a batch, in order.
    """

    def __init__(self, lane: Lane, function: Callable[[list[Item]], Sequence[Result]], largest: int) -> None:
        self._lane, self._function, self._largest = lane, function, largest
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._runners: set[asyncio.Task[None]] = set()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """Return the future of the item's result. Cancelling it drops the item, if its batch hasn't started."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._runners = {runner for runner in self._runners if not runner.done()}
        if len(self._runners) < self._lane.threads:
            self._runners.add(asyncio.create_task(self._run_until_empty()))
        return future

    async def _run_until_empty(self) -> None:
        while self._waiting:
            # The loop first sends the last batch's answers and reads what has arrived. Doing that beside the lane's
            # thread would take the GIL from it at every array operation.
            for _ in range(LOOP_TURNS):
                await asyncio.sleep(0)
            await self._run([self._waiting.popleft() for _ in range(min(len(self._waiting), self._largest))])

    async def _run(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        batch = [(item, future) for item, future in batch if not future.cancelled()]
        try:
            results = await self._lane.run(self._function, [item for item, _ in batch]) if batch else []
        except Exception as error:
            if len(batch) > 1:
                # One item may be the cause, and it must not fail other callers' requests.
                for each in batch:
                    await self._run([each])
            elif not (future := batch[0][1]).cancelled():
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
