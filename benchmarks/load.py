"""The service under load on loopback: alone or against another checkout, during writes, and over a long run.

python -m benchmarks.load [SOAK_MINUTES] [--against CHECKOUT] [--seconds N]
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import shutil
import subprocess
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import uvloop

from benchmarks import corpus
from benchmarks.common import COMMAND, memory_mb, ms, table
from cbir_faiss import Index
from cbir_faiss.service.answers import LONGEST_BODY

TOKEN = os.urandom(8).hex()
CONNECTIONS = 8
THIS_CHECKOUT = Path(__file__).resolve().parents[1]


class Result(NamedTuple):
    """The seconds that each read took, and the number of writes beside them."""

    reads: list[float]
    writes: int


def environment_of(checkout: Path) -> dict[str, str]:
    """Return an environment in which `COMMAND`, run in a checkout, uses that checkout's code."""
    return os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'cli'}", "CBIR_FAISS_TOKEN": TOKEN}


@contextmanager
def serving(
    location: Path | str, *options: str, checkout: Path = THIS_CHECKOUT
) -> Iterator[tuple[subprocess.Popen, int]]:
    """Run the service, and yield its process and its port."""
    command = [*COMMAND, "serve", location, "--port", "0", *options]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, cwd=checkout, env=environment_of(checkout)
    ) as process:
        try:
            addresses = (re.search(r"running on http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
            if not (address := next(filter(None, addresses), None)):
                raise SystemExit("The service didn't start.")
            yield process, int(address[1])
        finally:
            process.terminate()


def request(method: str, path: str, body: bytes = b"") -> bytes:
    token = f"Authorization: Bearer {TOKEN}\r\n" if method in ("PUT", "PATCH", "DELETE") else ""
    return f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{token}Content-Length: {len(body)}\r\n\r\n".encode() + body


def search(cached: bool = False, **options: object) -> bytes:
    """Unless `cached`, the body is padded until the service won't cache its answer, so that each request searches."""
    return request("POST", "/search", json.dumps(options).encode().ljust(0 if cached else LONGEST_BODY + 1))


async def send(port: int, requests: Iterator[bytes], duration: float) -> list[float]:
    """Send one request after another on one connection, and return their seconds. Any error ends the run."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    took, end = [], time.perf_counter() + duration
    while (started := time.perf_counter()) < end and (message := next(requests, None)):
        writer.write(message)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0] or 0))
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
    return Result(list(itertools.chain(*read)), len(written))


def take_turns(
    ports: list[int], kinds: Mapping[str, list[bytes]], changes: Iterator[bytes], seconds: int
) -> dict[str, list[Result]]:
    """Return each kind's result on each port. They take turns of a second, so that noise falls on all alike."""
    reads = {(name, port): itertools.cycle(requests) for name, requests in kinds.items() for port in ports}
    turns = [{key: uvloop.run(load(key[1], each, changes, 1)) for key, each in reads.items()} for _ in range(seconds)]
    totals = {
        key: Result([took for turn in turns for took in turn[key].reads], sum(turn[key].writes for turn in turns))
        for key in reads
    }
    return {name: [totals[name, port] for port in ports] for name in kinds}


async def soak_minute(port: int, process: int, reads: Iterator[bytes], changes: Iterator[bytes]) -> list[str]:
    """Read the memory each second, as compaction and retraining take more for a moment."""
    running, private = asyncio.create_task(load(port, reads, changes, 60)), []
    while not running.done():
        private.append(memory_mb(process, "RssAnon"))
        await asyncio.wait([running], timeout=1)
    took, written = running.result()
    return [f"{len(took):,}", f"{written:,}", f"{np.median(private):.0f}", f"{max(private):.0f}"]


def summary(result: Result, seconds: int) -> list[str]:
    return [f"{len(result.reads) / seconds:,.0f}", *map(ms, 1000 * np.percentile(result.reads, [50, 99]))]


def kinds_of_request(ids: list[str]) -> dict[str, list[bytes]]:
    """Return the requests of each row. Only the rows that say so can be answered from the cache."""
    return {
        "by id": [search(id=id) for id in ids],
        "by upload": [search(image=b64encode(path.read_bytes()).decode()) for path in corpus.queries()],
        "filtered": [search(id=id, where={"folder": "corel5k"}) for id in ids],
        "hierarchical": [search(id=id, preset="hierarchical") for id in ids],
        "by id, from the cache": [search(cached=True, id=id) for id in ids],
        "`/healthz`": [request("GET", "/healthz")],
    }


def index_built_by(checkout: Path) -> Path:
    """Return photos10k as another checkout indexes it, since it may not read our format."""
    folder = corpus.WORK / f"photos10k-{checkout.name}.cbir"
    command = [*COMMAND, "build", corpus.PHOTOS, "-o", folder]
    subprocess.run(command, cwd=checkout, env=environment_of(checkout), check=True, capture_output=True)
    return folder


def main(soak_minutes: int, against: Path | None, seconds: int) -> None:
    folder = corpus.WORK / "scratch.cbir"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(corpus.labelled("").store.folder, folder)
    index, expected = Index.open(folder), {}
    kinds, changes = kinds_of_request(np.random.default_rng(0).permutation(index.ids()).tolist()), writes(expected)
    setting, figures = f"photos10k, one worker, {CONNECTIONS} connections", ["A second", "p50 ms", "p99 ms"]
    with serving(folder) as (process, port):
        with ExitStack() as stack:
            ports = [port]
            if against:
                ports.append(stack.enter_context(serving(index_built_by(against), checkout=against))[1])
            for each in ports:
                uvloop.run(load(each, iter(kinds["by id, from the cache"]), iter(()), 60))
            idle = take_turns(ports, kinds, iter(()), seconds)
        header = ["Request", *figures]
        rows = {name: [name, *summary(results[0], seconds)] for name, results in idle.items()}
        if against:
            header += [f"{against.name}: a second", *figures[1:], "Our rate over its"]
            for name, (ours, theirs) in idle.items():
                rows[name] += [*summary(theirs, seconds), f"{len(ours.reads) / len(theirs.reads):.2f}×"]
        table(setting, header, rows.values())

        busy = take_turns([port], kinds, changes, seconds)
        busy_rows = ([name, *summary(result, seconds), result.writes // seconds] for name, [result] in busy.items())
        table(f"{setting}, and one more that writes", ["Request", *figures, "Writes a second"], busy_rows)

        mixed = itertools.chain.from_iterable(zip(*map(itertools.cycle, kinds.values()), strict=True))
        minutes = ([n + 1, *uvloop.run(soak_minute(port, process.pid, mixed, changes))] for n in range(soak_minutes))
        table("Mixed reads and writes", ["Minute", "Reads", "Writes", "Private MB, median", "Highest"], minutes)
    held = {id: index.metadata(id)["n"] for id in index.ids() if id.startswith("live/")}
    print(f"\nLost or wrong writes: {len(held.items() ^ expected.items())}. Problems: {index.verify().problems}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("soak_minutes", type=int, nargs="?", default=1)
    parser.add_argument("--against", type=lambda path: Path(path).resolve(), help="another checkout, such as 0.2.0's")
    parser.add_argument("--seconds", type=int, default=4, help="for each figure")
    main(**vars(parser.parse_args()))
