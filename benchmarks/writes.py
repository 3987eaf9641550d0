"""The longest that a write waits while a large index is retrained or compacted.

python -m benchmarks.writes [IMAGES]

The index is made from synthetic rows, 100,000 by default. A million need about 10 GB of disk.
"""

import multiprocessing
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks import corpus
from benchmarks.common import ms, seconds, table
from cbir_faiss import Index
from cbir_faiss.backends.folder.entry import Entry, File
from cbir_faiss.backends.folder.header import FolderHeader
from cbir_faiss.backends.folder.maintenance import MOST_REMOVED
from cbir_faiss.backends.interface import Record

PATTERNS = 400
PAUSE_SECONDS = 0.05


def picture(seed: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)).resize((96, 72))


def fill(index: Index, size: int) -> None:
    """Give each descriptor of each image the values of a random one of a few pictures. No FAISS files are made."""
    random, features = np.random.default_rng(0), [index.extract(picture(seed)) for seed in range(PATTERNS)]
    with index.store.transaction() as writer:
        row_format = writer.row_format
        patterns = np.array([row_format.pack(each, tuple(row_format.columns)) for each in features])
        writer.set_folder("", corpus.WORK)
        for start in range(0, size, 10_000):
            count = min(10_000, size - start)
            parts = [
                column.of(patterns)[random.integers(PATTERNS, size=count)] for column in row_format.columns.values()
            ]
            for number, row in enumerate(np.hstack(parts), start):
                record = Record(str(number), 96, 72, f'{{"price":{number % 100}}}')
                writer.put(Entry(record, row, File("", record.id.encode(), 0, "", b"")))


def remove_enough_for_compaction(index: Index, size: int) -> None:
    with index.store.transaction() as writer:
        count = int(MOST_REMOVED * writer.header.slots) + size // 50
        for number in np.random.default_rng(1).choice(size, count, replace=False).tolist():
            writer.delete(str(number))


def header_of(index: Index) -> FolderHeader:
    with index.store.snapshot() as snapshot:
        return snapshot.cache.header


def add_until_swapped(index: Index, name: str, before: FolderHeader) -> list[float]:
    """Add images until the new files are committed, and return the seconds that each `add` took."""
    waits: list[float] = []
    while True:
        waits.append(seconds(index.add, f"{name}/{len(waits)}", picture(len(waits))))
        now = header_of(index)
        if now.ann and (not before.ann or now.generation != before.generation):
            return waits
        time.sleep(PAUSE_SECONDS)


def add_from_another_process(path: Path, name: str, before: FolderHeader) -> list[float]:
    with Index.open(path) as index:
        index.extract(picture(0))  # imports are no part of the wait
        return add_until_swapped(index, name, before)


def measure(index: Index, step: str, other: ProcessPoolExecutor) -> list[str]:
    """The first `add` starts the step in this process, and a second process then writes too."""
    before, started = header_of(index), time.perf_counter()
    first = seconds(index.add, step, picture(0))
    elsewhere = other.submit(add_from_another_process, index.store.path, f"{step}/there", before)
    here = [first, *add_until_swapped(index, f"{step}/here", before)]
    duration, there = time.perf_counter() - started, elsewhere.result()
    index.store.maintain()
    longest = max(here + there)
    waits = (ms(1000 * each) for each in (median(here + there), max(here), max(there)))
    return [step, f"{duration:.1f}", str(len(here + there)), *waits, f"{longest / duration:.3f}"]


def main(size: int) -> None:
    path = corpus.WORK / "writes.cbir"
    shutil.rmtree(path, ignore_errors=True)
    with Index.create(path) as index, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        fill(index, size)
        rows = [measure(index, "training", other)]
        remove_enough_for_compaction(index, size)
        rows.append(measure(index, "compaction and retraining", other))
        assert not index.verify().problems
    shutil.rmtree(path)
    header = [
        "Step",
        "Seconds",
        "Writes",
        "Median ms",
        "Longest ms here",
        "In another process",
        "Longest over the step",
    ]
    table(f"Writes during maintenance of {size:,} images", header, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
