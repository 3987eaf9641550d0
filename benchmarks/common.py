"""Timing and printing. The machine may be noisy, so contenders take turns and medians are reported."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from statistics import median
from typing import Any

COMMAND = [sys.executable, "-m", "cbir_faiss_cli"]


def one_thread() -> None:
    import cv2
    import faiss
    from threadpoolctl import threadpool_limits

    faiss.omp_set_num_threads(1)
    cv2.setNumThreads(1)
    threadpool_limits(1)


def seconds(call: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def race(contenders: Mapping[str, Callable[[Any], object]], inputs: Sequence[Any], rounds: int = 5) -> dict[str, float]:
    """Return each contender's milliseconds an input: the median, over the rounds, of its mean."""
    means: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            means[name].append(sum(seconds(call, each) for each in inputs) / len(inputs))
    return {name: 1000 * median(each) for name, each in means.items()}


def run(*command: object) -> tuple[float, float]:
    """Return a process's wall time, and the CPU time of it and its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall = seconds(subprocess.run, list(map(str, command)), check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def memory_mb(process: int | str, field: str) -> float:
    """Return a figure of a Linux process, such as RssAnon for its private memory or VmHWM for its peak."""
    with open(f"/proc/{process}/status") as lines:  # noqa: PTH123
        return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)


def table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a row at a time."""
    print(f"\n### {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print(
            "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )


def ms(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
