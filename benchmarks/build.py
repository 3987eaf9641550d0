"""A default build against an OpenCV script, on two cores against one, and refreshed.

python -m benchmarks.build
"""

import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import cv2

from benchmarks import corpus
from benchmarks.common import COMMAND, memory_mb, ms, run, table

SCRATCH = corpus.WORK / "scratch.cbir"


def script(paths: list[Path]) -> float:
    """Return the CPU seconds an image of the histogram script that many would write instead."""
    started = time.process_time()
    for path in paths:
        hsv = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2HSV)
        cv2.calcHist([hsv], [0, 1, 2], None, [16, 4, 4], [0, 180, 0, 256, 0, 256])
    return (time.process_time() - started) / len(paths)


def build(folder: Path, workers: int) -> tuple[float, float]:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    return run(*COMMAND, "build", folder, "-o", SCRATCH, "--workers", workers)


def repeated(paths: list[Path], count: int) -> Path:
    """Return a folder of `count` links to the files."""
    folder = corpus.WORK / f"{paths[0].parent.name}-{count}"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        if not (link := folder / f"{number}.jpg").exists():
            link.symlink_to(paths[number % len(paths)])
    return folder


def cost(name: str, folder: Path, workers: int, rounds: int, less: Path | None = None) -> list[object]:
    """With `less`, a smaller folder, count only what the further images add, as the script's loop does."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    sample = paths[:20] if "amera" in name else paths
    count = len(paths) - (sum(path.is_file() for path in less.rglob("*")) if less else 0)
    pairs = [
        (script(sample), (build(folder, workers)[1] - (build(less, workers)[1] if less else 0)) / count)
        for _ in range(rounds)
    ]
    theirs, ours = map(median, zip(*pairs, strict=True))
    return [name, workers, ms(1000 * theirs), ms(1000 * ours), f"{ours / theirs:.2f}×"]


def peak_memory(folder: Path) -> list[str]:
    """Return the peak megabytes of the main process, and of its largest worker."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    peaks: dict[str, float] = {}
    with subprocess.Popen(
        [*COMMAND, "build", folder, "-o", SCRATCH], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as main:
        while main.poll() is None:
            with suppress(OSError):
                children = [
                    pid
                    for each in Path(f"/proc/{main.pid}/task").glob("*/children")
                    for pid in each.read_text().split()
                ]
                peaks |= {pid: max(memory_mb(pid, "VmHWM"), peaks.get(pid, 0)) for pid in [str(main.pid), *children]}
            time.sleep(0.05)
    return [f"{peaks.pop(str(main.pid)):.0f}", f"{max(peaks.values()):.0f}"]


def main() -> None:
    cv2.setNumThreads(1)
    corel, camera = corpus.PHOTOS / "corel1k", sorted((corpus.DATA / "camera").glob("*.jpg"))
    five_times = repeated(sorted(corel.glob("*/*")), 5000)
    cases = [
        ("corel1k", corel, 1, 5),
        ("corel1k", corel, 2, 5),
        ("corel1k five times over", five_times, 2, 3),
        ("the last 4,000 of those", five_times, 2, 3, corel),
        ("200 camera JPEGs", repeated(camera, 200), 2, 3),
    ]
    header = ["Images", "Workers", "Script, ms", "Build, ms", "Ratio"]
    table("CPU time an image of a whole `build` command", header, (cost(*case) for case in cases))

    walls = [(build(corpus.PHOTOS, 1)[0], build(corpus.PHOTOS, 2)[0]) for _ in range(3)]
    one, two = map(median, zip(*walls, strict=True))
    again = median(run(*COMMAND, "build", corpus.PHOTOS, "-o", SCRATCH)[0] for _ in range(5))
    row = [f"{one:.1f} s", f"{two:.1f} s, {one / two:.2f}× faster", f"{again:.2f} s, {two / again:.0f}× faster"]
    table("photos10k, wall time", ["One worker", "Two workers", "Refresh with nothing changed"], [row])
    rows = ([f"{count:,}", *peak_memory(repeated(camera, count))] for count in (200, 1000))
    table("Peak memory, MB", ["Camera JPEGs", "Main process", "A worker"], rows)
    shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
