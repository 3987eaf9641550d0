import asyncio
import threading

import pytest

from cbir_faiss.service.lanes import QuickLane


def test_a_call_that_takes_long_lets_the_loop_go_on():
    async def main():
        lane, gate = QuickLane(), threading.Event()
        calls = asyncio.gather(lane.run(gate.wait, 30), lane.run(divmod, 7, 2))
        for _ in range(5):
            await asyncio.sleep(0)
        assert not calls.done()
        gate.set()
        assert await calls == [True, (3, 1)]

    asyncio.run(main())


@pytest.mark.parametrize("error", [KeyError("a"), TimeoutError("b")])
def test_an_error_reaches_its_own_caller_alone(error):
    def fail():
        raise error

    async def main():
        lane = QuickLane()
        return await asyncio.gather(lane.run(abs, -1), lane.run(fail), return_exceptions=True)

    assert asyncio.run(main()) == [1, error]
