"""How safely and how quickly `duplicates` works, beside pHash and PDQ.

python -m benchmarks.duplicates [quality] [speed]

The thresholds were chosen on the photos at even positions in photos10k. This uses those at odd positions.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import corpus
from benchmarks.common import COMMAND, run, table
from benchmarks.copies import COPIES, NEAR_MISSES, cut_out
from benchmarks.edits import jpeg
from benchmarks.hashes import HASHES
from cbir_faiss import Index

EACH_COPY, EACH_MISS = 40, 12
CUT_OUT = "cut-out, flattened"

Pairs = dict[str, list[tuple[str, str]]]


def make(folder: Path, photos: Iterator[Path], seed: int) -> tuple[Pairs, Pairs]:
    """Fill a folder, and return by kind the names of the originals with their copies, and of the near misses."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)

    def write(first: bytes, second: bytes) -> tuple[str, str]:
        # The copy is written first and the names are random, so that neither gives the original away.
        names = [f"{number:x}.jpg" for number in random.integers(2**40, 2**41, 2)]
        (folder / names[1]).write_bytes(second)
        (folder / names[0]).write_bytes(first)
        return names[0], names[1]

    def some(count: int) -> Iterator[tuple[bytes, Image.Image]]:
        for _, path in zip(range(count), photos, strict=False):
            yield path.read_bytes(), Image.open(path).convert("RGB")

    copies = {
        kind: [write(file, copy(image, random)) for file, image in some(EACH_COPY)] for kind, copy in COPIES.items()
    }
    copies[CUT_OUT] = [write(*cut_out(image, random)) for _, image in some(EACH_COPY)]
    misses = {
        kind: [write(*(jpeg(each, 90) for each in miss(image, random))) for _, image in some(EACH_MISS)]
        for kind, miss in NEAR_MISSES.items()
    }
    return copies, misses


def originals(parity: int) -> Iterator[Path]:
    """Yield photos in a fixed, random order. COIL's views of one object and Corel's reissues would blur the truth."""
    paths = sorted(corpus.PHOTOS.glob("*/*/*"))[parity::2]
    paths = [path for path in paths if path.parts[-3] != "coil20" and path.parts[-2] not in ("cd113", "cd384")]
    return (paths[position] for position in np.random.default_rng(2).permutation(len(paths)))


def quality() -> None:
    folder = corpus.WORK / "duplicates"
    copies, misses = make(folder / "photos", originals(1), seed=2)
    shutil.rmtree(folder / "index", ignore_errors=True)
    groups = Index.build(folder / "photos", folder / "index").duplicates()
    first_of = {id: group[0] for group in groups for id in group}

    def row(kind: str, pairs: list[tuple[str, str]]) -> list[object]:
        together = np.mean([first_of.get(a, a) == first_of.get(b, b) for a, b in pairs])
        hashed = [[Image.open(folder / "photos" / name).convert("RGB") for name in pair] for pair in pairs]
        peers = [np.mean([peer.same(peer.bits(a), peer.bits(b)) for a, b in hashed]) for peer in HASHES.values()]
        return [kind, together, *peers]

    copies["all"] = [pair for pairs in copies.values() for pair in pairs]
    rows = ([*row(kind, pairs), np.mean([first_of.get(b) == a for a, b in pairs])] for kind, pairs in copies.items())
    table("Copies grouped", ["Copy", "`duplicates`", *HASHES, "`duplicates`, behind the original"], rows)
    table("Near misses grouped", ["Pair", "`duplicates`", *HASHES], (row(*each) for each in misses.items()))


def speed() -> None:
    rows = []
    folders = {"corel1k": corpus.PHOTOS / "corel1k", "photos10k": corpus.PHOTOS}
    folders["half of them copies"] = corpus.WORK / "duplicates" / "photos"
    if not folders["half of them copies"].exists():
        make(folders["half of them copies"], originals(1), seed=2)
    for name, folder in folders.items():
        index = corpus.WORK / "duplicates" / "timed"
        shutil.rmtree(index, ignore_errors=True)
        _, building = run(*COMMAND, "build", folder, "-o", index)
        _, finding = run(*COMMAND, "duplicates", index)
        rows.append([name, len(Index.open(index)), building, finding, finding / building])
    table("CPU seconds", ["Folder", "Images", "`build`", "`duplicates`", "Ratio"], rows)


if __name__ == "__main__":
    for part in (quality, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
