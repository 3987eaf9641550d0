"""Describing many files for a writer: in batches of even cost, with progress and frequent commits."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import CbirError, InputError
from cbir_faiss.ingest import workers
from cbir_faiss.ingest.arguments import TIMEOUT
from cbir_faiss.ingest.describing import Done, Task
from cbir_faiss.models import OnProgress
from cbir_faiss.processes import can_start_pool, usable_cores

COMMIT_SECONDS = 1.0
BYTES_PER_IMAGE = 200_000  # decoding this many bytes costs about as much as describing one image
TASK_IMAGES = 32
POOL_IMAGES = 200  # fewer than this are done before worker processes could start


class Job(NamedTuple):
    """One file to describe."""

    id: str
    location: str
    size: int
    names: tuple[str, ...]
    """The descriptors to compute."""


class Checkpoints:
    """Commits now and then, so that an interrupted build loses little and can resume."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._last = writer, time.monotonic()

    def commit_if_due(self) -> None:
        if time.monotonic() - self._last > COMMIT_SECONDS:
            self._writer.commit()
            self._last = time.monotonic()


@dataclass(frozen=True)
class Runner:
    """Where and how files are described."""

    workers: int | None = None
    """The number of processes. None means one for each core."""
    scheduler: str | None = None
    progress: OnProgress | None = None
    timeout: float = TIMEOUT

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be at least 1, not {self.workers}.")
        if not 0 < self.timeout <= 86_400:
            raise InputError(f"the timeout must be above 0 and at most 86,400 seconds, not {self.timeout}.")

    def describe(
        self, writer: Writer, jobs: Sequence[Job], with_copies: bool = False
    ) -> Generator[tuple[Job, Done | CbirError], None, None]:
        """Yield each job with its result. What the caller writes meanwhile is committed about once a second."""
        if not jobs:
            return
        batches, specs = list(_batches(jobs)), writer.row_format.specs
        tasks = (
            Task(specs, batch[0].names, [job.location for job in batch], with_copies, self.timeout) for batch in batches
        )
        done, checkpoints = 0, Checkpoints(writer)
        self._report(done, len(jobs))
        with closing(workers.run(tasks, self._processes(len(batches)), self.scheduler)) as finished:
            for results, batch in zip(finished, batches, strict=True):
                yield from zip(batch, results, strict=True)
                done += len(batch)
                checkpoints.commit_if_due()
                self._report(done, len(jobs))

    def _processes(self, batches: int) -> int:
        """Return how many processes to start, or 0 to work in this one."""
        if batches * TASK_IMAGES < POOL_IMAGES or self.workers == 1 or not can_start_pool():
            return 0
        return self.workers or min(usable_cores(), batches // 2)

    def _report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(done, total)


def _batches(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """Split jobs into batches that need the same descriptors and cost about the same."""
    for _, alike in groupby(sorted(jobs, key=lambda job: job.names), key=lambda job: job.names):
        batch, cost = [], 0.0
        for job in alike:
            batch.append(job)
            cost += 1 + job.size / BYTES_PER_IMAGE
            if cost >= TASK_IMAGES:
                yield batch
                batch, cost = [], 0.0
        if batch:
            yield batch
