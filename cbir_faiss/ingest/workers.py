"""Describing many files: in this process, on every core, or on a Dask cluster. All run `describe_files`."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from cbir_faiss.backends.folder.entry import digest
from cbir_faiss.errors import ImageError, InputError, StorageError, import_extra
from cbir_faiss.images.decode import read_file
from cbir_faiss.processes import ONE_THREAD, start_pool
from cbir_faiss.vectors.arrays import Rows
from cbir_faiss.vectors.extraction import Extractor
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec

TASKS_PER_WORKER = 4  # in flight at once, which keeps memory flat


class Task(NamedTuple):
    specs: dict[str, Spec]
    names: tuple[str, ...]
    paths: list[str]


class Done(NamedTuple):
    row: Rows
    width: int
    height: int
    digest: bytes


Results = list[Done | str]
"""For each path, what came of it or why nothing did."""


def describe_files(task: Task) -> Results:
    row_format = RowFormat(task.specs)
    results: dict[int, Done | str] = {}
    read: list[tuple[int, bytes]] = []

    def contents() -> Iterator[bytes]:  # one file in memory at a time
        for position, path in enumerate(task.paths):
            try:
                content = read_file(path)
            except ImageError as error:
                results[position] = str(error)
            else:
                read.append((position, digest(content)))
                yield content

    outcomes = Extractor(row_format, task.names).many(contents())
    for (position, content_digest), outcome in zip(read, outcomes, strict=True):
        try:
            if isinstance(outcome, ImageError):
                raise outcome
            row = row_format.pack(outcome.features, task.names)
            results[position] = Done(row, outcome.width, outcome.height, content_digest)
        except (ImageError, InputError) as error:
            results[position] = str(error)
    return [results[position] for position in range(len(task.paths))]


class Pool(NamedTuple):
    submit: Callable[[Task], "Future[Results]"]
    workers: Callable[[], int]
    crash: type[BaseException]
    """What a result raises when its worker has died."""


def run(tasks: Iterable[Task], workers: int, scheduler: str | None) -> Generator[Results, None, None]:
    """Yield each task's results in order. With no `workers` and no `scheduler`, work in this process."""
    if not workers and not scheduler:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):  # BLAS threads would double the CPU time
            yield from map(describe_files, tasks)
        return
    with _cluster(scheduler) if scheduler else _processes(workers) as pool:
        flying: deque[tuple[Task, Future[Results]]] = deque()
        for task in tasks:
            flying.append((task, pool.submit(task)))
            while len(flying) >= TASKS_PER_WORKER * pool.workers():
                yield _collect(pool, *flying.popleft())
        while flying:
            yield _collect(pool, *flying.popleft())


def _collect(pool: Pool, task: Task, future: "Future[Results]") -> Results:
    """After a crash, try the files one at a time, so that only one that crashes on its own is skipped."""
    try:
        return future.result()
    except pool.crash:
        return [_alone(pool, task._replace(paths=[path])) for path in task.paths]


def _alone(pool: Pool, task: Task) -> Done | str:
    for _ in range(2):  # the first try may die with a file that is still in flight
        try:
            return pool.submit(task).result()[0]
        except pool.crash:
            continue
    return "the process that read it crashed or ran out of memory"


@contextmanager
def _processes(workers: int) -> Iterator[Pool]:
    start = partial(start_pool, workers, ONE_THREAD, (__name__, "cbir_faiss.descriptors.registry"))
    executor = start()

    def submit(task: Task) -> "Future[Results]":
        nonlocal executor
        try:
            return executor.submit(describe_files, task)
        except BrokenExecutor:
            executor = start()
            return executor.submit(describe_files, task)

    try:
        yield Pool(submit, lambda: workers, BrokenExecutor)
    except BaseException:
        executor.shutdown(kill_workers=True)  # type: ignore[call-arg]  # loky's own option
        raise
    executor.shutdown()


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    distributed = import_extra("distributed", "dask", "Building on a cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"can't reach the Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
            threads = sum(client.nthreads().values())
            # Dask itself runs a dead worker's tasks again elsewhere.
            yield Pool(
                lambda task: client.submit(describe_files, task, pure=False),
                lambda: threads,
                distributed.KilledWorker,
            )
        except (TimeoutError, CancelledError, distributed.comm.CommClosedError) as error:
            raise StorageError(
                f"the Dask cluster at {address} has no workers or has gone. Build again to resume."
            ) from error
