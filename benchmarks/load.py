"""The service under load on loopback, idle and during writes; and a long run of both.

python -m benchmarks.load [SOAK_MINUTES]
"""

import asyncio
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import uvloop

from benchmarks import corpus
from benchmarks.common import COMMAND, memory_mb, ms, table
from cbir_faiss import Index
from cbir_faiss.service.answers import LONGEST_BODY

TOKEN = os.urandom(8).hex()
CONNECTIONS = 8
SECONDS = 7

Result = tuple[list[float], int]
"""The seconds that each read took, and the number of writes."""


@contextmanager
def serving(location: Path | str, *options: str) -> Iterator[tuple[subprocess.Popen, int]]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [*COMMAND, "serve", location, "--port", str(port), *options]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"CBIR_FAISS_TOKEN": TOKEN}
    ) as process:
        try:
            if not any("Uvicorn running" in line for line in process.stderr):
                raise SystemExit("The service didn't start.")
            yield process, port
        finally:
            process.terminate()


def request(method: str, path: str, body: bytes = b"") -> bytes:
    token = f"Authorization: Bearer {TOKEN}\r\n" if method in ("PUT", "DELETE") else ""
    return f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{token}Content-Length: {len(body)}\r\n\r\n".encode() + body


def search(kept: bool = False, **options: object) -> bytes:
    """Unless `kept`, the body is padded until the service won't keep its answer, so that each request searches."""
    return request("POST", "/search", json.dumps(options).encode().ljust(0 if kept else LONGEST_BODY + 1))


async def send(port: int, requests: Iterator[bytes], duration: float) -> list[float]:
    """Send one request after another on one connection, and return their seconds. Any error ends the run."""
    snapshot, writer = await asyncio.open_connection("127.0.0.1", port)
    took, end = [], time.perf_counter() + duration
    while (started := time.perf_counter()) < end and (message := next(requests, None)):
        writer.write(message)
        head = await snapshot.readuntil(b"\r\n\r\n")
        body = await snapshot.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0] or 0))
        if not head.startswith(b"HTTP/1.1 2"):
            raise SystemExit(f"{message[:60]!r} got {head[:30]!r}: {body!r}")
        took.append(time.perf_counter() - started)
    writer.close()
    return took


def writes(expected: dict[str, int]) -> Iterator[bytes]:
    """Add, replace and remove among 500 ids without end, and note what the index should then hold."""
    random, images = np.random.default_rng(0), [path.read_bytes() for path in corpus.queries()]
    for number in itertools.count():
        id = f"live/{random.integers(500)}"
        if id in expected and random.random() < 0.3:
            del expected[id]
            yield request("DELETE", f"/images/{id}")
        else:
            expected[id] = number
            yield request("PUT", f"/images/{id}?metadata=%7B%22n%22:{number}%7D", images[number % len(images)])


async def load(port: int, reads: Iterator[bytes], changes: Iterator[bytes], duration: float) -> Result:
    written, *read = await asyncio.gather(
        send(port, changes, duration), *(send(port, reads, duration) for _ in range(CONNECTIONS))
    )
    return list(itertools.chain(*read)), len(written)


def take_turns(port: int, kinds: Mapping[str, Iterator[bytes]], changes: Iterator[bytes]) -> dict[str, Result]:
    """Give each kind of request `SECONDS`, one at a time, so that the machine's noise falls on all alike."""
    turns = [{name: uvloop.run(load(port, reads, changes, 1)) for name, reads in kinds.items()} for _ in range(SECONDS)]
    return {
        name: ([took for turn in turns for took in turn[name][0]], sum(turn[name][1] for turn in turns))
        for name in kinds
    }


async def soak_minute(port: int, process: int, reads: Iterator[bytes], changes: Iterator[bytes]) -> list[str]:
    """Read the memory each second, as upkeep takes more for a moment."""
    running, private = asyncio.create_task(load(port, reads, changes, 60)), []
    while not running.done():
        private.append(memory_mb(process, "RssAnon"))
        await asyncio.wait([running], timeout=1)
    took, written = running.result()
    return [f"{len(took):,}", f"{written:,}", f"{np.median(private):.0f}", f"{max(private):.0f}"]


def summary(took: list[float], duration: float) -> list[str]:
    return [f"{len(took) / duration:,.0f}", *map(ms, 1000 * np.percentile(took, [50, 99]))]


def main(soak_minutes: int) -> None:
    folder = shutil.copytree(corpus.labelled("").store.folder, corpus.WORK / "scratch.cbir")
    index, expected = Index.open(folder), {}
    ids, changes = np.random.default_rng(0).permutation(index.ids()).tolist(), writes(expected)
    requests = {
        "`/healthz`": [request("GET", "/healthz")],
        "by id": (by_id := [search(kept=True, id=id) for id in ids]),
        "by id, no answer kept": [search(id=id) for id in ids],
        "by upload": [search(image=b64encode(path.read_bytes()).decode()) for path in corpus.queries()],
        "filtered": [search(id=id, where={"folder": "corel5k"}) for id in ids],
        "hierarchical": [search(id=id, preset="hierarchical") for id in ids],
    }
    kinds = {name: itertools.cycle(each) for name, each in requests.items()}
    with serving(folder) as (process, port):
        uvloop.run(send(port, iter(by_id), 60))
        idle, busy = take_turns(port, kinds, iter(())), take_turns(port, kinds, changes)
        rows = (
            [name, *summary(idle[name][0], SECONDS), *summary(busy[name][0], SECONDS), busy[name][1] // SECONDS]
            for name in kinds
        )
        header = [
            "Request",
            "A second",
            "p50 ms",
            "p99 ms",
            "During writes: a second",
            "p50 ms",
            "p99 ms",
            "Writes a second",
        ]
        table(f"photos10k, one worker, {CONNECTIONS} connections", header, rows)

        mixed = itertools.chain.from_iterable(zip(*kinds.values(), strict=True))
        minutes = ([n + 1, *uvloop.run(soak_minute(port, process.pid, mixed, changes))] for n in range(soak_minutes))
        table("Mixed reads and writes", ["Minute", "Reads", "Writes", "Private MB, median", "Highest"], minutes)
    held = {id: index.metadata(id)["n"] for id in index.ids() if id.startswith("live/")}
    print(f"\nLost or wrong writes: {len(held.items() ^ expected.items())}. Problems: {index.verify().problems}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
