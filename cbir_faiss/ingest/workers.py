"""Running tasks in this process, on every core, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from functools import partial
from pkgutil import resolve_name
from typing import NamedTuple

from cbir_faiss.errors import CbirError, ImageError, InputError, StorageError, import_extra
from cbir_faiss.ingest.describing import Done, Results, Task, describe_files
from cbir_faiss.processes import ONE_THREAD, kill_pool, start_pool

TASKS_PER_WORKER = 4  # submitted ahead; the limit keeps memory flat


class Pool(NamedTuple):
    """Worker processes, on this machine or on a cluster."""

    submit: Callable[[Task], "Future[Results]"]
    workers: int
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
        pending: deque[tuple[Task, Future[Results]]] = deque()
        for task in tasks:
            pending.append((task, pool.submit(task)))
            while len(pending) >= TASKS_PER_WORKER * pool.workers:
                yield _collect(pool, *pending.popleft())
        while pending:
            yield _collect(pool, *pending.popleft())


def _collect(pool: Pool, task: Task, future: "Future[Results]") -> Results:
    """Return a task's results. After a crash, retry its files singly, so that only the one to blame is skipped."""
    try:
        return future.result()
    except pool.crash:
        return [_alone(pool, task._replace(locations=[each])) for each in task.locations]


def _alone(pool: Pool, task: Task) -> Done | CbirError:
    for _ in range(2):  # the first try may be killed by another task that is still running
        try:
            return pool.submit(task).result()[0]
        except pool.crash:
            continue
    return ImageError("the process that read it crashed or ran out of memory")


@contextmanager
def _processes(workers: int) -> Iterator[Pool]:
    start = partial(start_pool, workers, ONE_THREAD, (describe_files.__module__, "cbir_faiss.descriptors.registry"))
    executor = start()

    def submit(task: Task) -> "Future[Results]":
        nonlocal executor
        try:
            return executor.submit(describe_files, task)
        except BrokenExecutor:
            executor = start()
            return executor.submit(describe_files, task)

    try:
        yield Pool(submit, workers, BrokenExecutor)
    except BaseException:
        kill_pool(executor)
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
            _check_installed(client.run_on_scheduler, f"the Dask scheduler at {address}")
            client.wait_for_workers(1, timeout=60)
            _check_installed(client.run, f"a worker of the Dask cluster at {address}")
            threads = sum(client.nthreads().values())
            # Dask itself runs a dead worker's tasks again elsewhere.
            yield Pool(
                lambda task: client.submit(describe_files, task, pure=False),
                threads,
                distributed.KilledWorker,
            )
        except (TimeoutError, CancelledError, distributed.comm.CommClosedError) as error:
            raise StorageError(
                f"the Dask cluster at {address} has no workers or has gone. Build again to resume."
            ) from error


def _check_installed(run_there: Callable[[Callable[[str], object], str], object], where: str) -> None:
    """Import this package on a cluster's machines. The scheduler needs it too, as it unpickles the tasks."""
    try:
        run_there(resolve_name, f"{Task.__module__}:Task.__name__")
    except ImportError as error:
        raise InputError(f"{where} can't import this release of cbir-faiss ({error}). Install it there.") from None
