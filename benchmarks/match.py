"""How well and how quickly `match` finds edited pictures, beside pHash, PDQ and OpenCV's ORB with FLANN.

python -m benchmarks.match [quality] [speed] [building] [scale]

`scale` runs only when named: it first indexes 100,000 images, which takes about a quarter of an hour of CPU.
The thresholds were chosen on the photos at even positions in photos10k. The queries here are at odd positions.
"""

import io
import shutil
import sys
from functools import cache
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from PIL import Image

from benchmarks import corpus
from benchmarks.common import COMMAND, ms, one_thread, run, seconds, table
from benchmarks.edits import EDITS, jpeg, paste
from benchmarks.flann import OrbFlann
from benchmarks.hashes import HASHES
from cbir_faiss import Index

EACH, SCENES, ABSENT = 100, 150, 600
OUTSIDE = "caltech50"  # the collection that is filtered out, so that its photos are absent


def opened(source: Path | bytes) -> Image.Image:
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source).convert("RGB")


def id_of(path: Path) -> str:
    return path.relative_to(corpus.PHOTOS).as_posix()


@cache
def photos() -> list[Path]:
    return sorted(corpus.PHOTOS.glob("*/*/*"))


def reported(seed: int) -> list[Path]:
    return [photos()[1::2][position] for position in np.random.default_rng(seed).permutation(len(photos()) // 2)]


def edited(count: int) -> dict[str, list[tuple[str, bytes]]]:
    """Return, for each edit, the ids of some originals with the JPEG files that it makes of them."""
    queries = {}
    for seed, (name, edit) in enumerate(EDITS.items()):
        paths, random = reported(seed), np.random.default_rng(seed)
        pairs = zip(paths[:count], reversed(paths), strict=False)
        queries[name] = [(id_of(path), jpeg(edit(opened(path), opened(other), random))) for path, other in pairs]
    return queries


@cache
def library() -> Index:
    metadata = {id_of(path): {"collection": path.parts[-3]} for path in photos()}
    return Index.build(corpus.PHOTOS, corpus.WORK / "match.cbir", also=["keypoints"], metadata=metadata)


def quality() -> None:
    index, ids = library(), np.array([id_of(path) for path in photos()])
    stored = {name: np.array([peer.bits(opened(path)) for path in photos()]) for name, peer in HASHES.items()}

    def answers(query: bytes, among: np.ndarray | bool = True, where: dict | None = None) -> list[set[str]]:
        hashed = (ids[peer.same(peer.bits(opened(query)), stored[name]) & among] for name, peer in HASHES.items())
        return [{match.id for match in index.match(query, where=where)}, *map(set, hashed)]

    found = {
        name: np.mean([[id in each for each in answers(query)] for id, query in queries], axis=0)
        for name, queries in edited(EACH).items()
    }
    found["all"] = np.mean(list(found.values()), axis=0)
    inside, where = ~np.char.startswith(ids, OUTSIDE), {"collection": {"not": OUTSIDE}}
    absent = [path.read_bytes() for path in reported(20) if path.parts[-3] == OUTSIDE][:ABSENT]
    found["any match for an absent picture"] = np.mean(
        [list(map(bool, answers(each, inside, where))) for each in absent], axis=0
    )
    table("Original found", ["Query", "`match`", *HASHES], ([name, *shares] for name, shares in found.items()))
    _scenes(index)


def _scenes(index: Index) -> None:
    """Add scenes to a copy of the index, and look for the pictures in them."""
    paths, random, copy = reported(21), np.random.default_rng(21), corpus.WORK / "match-scenes.cbir"
    scenes = [paste(opened(paths[number]), opened(paths[-1 - number]), 0.3, random) for number in range(SCENES)]
    shutil.rmtree(copy, ignore_errors=True)
    index.backup(copy)
    with Index.open(copy) as larger:
        larger.add_many((f"scene {number}", jpeg(scene)) for number, (scene, _) in enumerate(scenes))
    located = 0
    with Index.open(copy) as larger:
        for number, (_, corners) in enumerate(scenes):
            regions = [match.region for match in larger.match(paths[number]) if match.id == f"scene {number}"]
            located += any(np.abs(region - corners).max() < 0.1 * np.ptp(corners, axis=0).max() for region in regions)
    shutil.rmtree(copy)
    print(f"\nA picture 30% as wide as a stored scene, located within a tenth of its size: {located / SCENES:.3f}")


def _timed(calls: dict, queries: list[bytes]) -> dict[str, list[float]]:
    """Return each call's milliseconds for each query. They take turns, after one call to warm up."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for query in [queries[0], *queries]:
        for name, call in calls.items():
            times[name].append(1000 * seconds(call, query))
    return {name: each[1:] for name, each in times.items()}


def speed() -> None:
    index, flann = library(), OrbFlann(photos())
    ids, queries = zip(*(pair for pairs in edited(15).values() for pair in pairs), strict=True)
    times = _timed({"`search`": index.search, "`match`": index.match, "ORB and FLANN": flann.match}, list(queries))
    answers = {
        "`search`": lambda query: [hit.id for hit in index.search(query)],
        "`match`": lambda query: [match.id for match in index.match(query)],
        "ORB and FLANN": lambda query: map(id_of, flann.match(query)),
    }
    rows = []
    for name, each in times.items():
        recall = np.mean([id in answers[name](query) for id, query in zip(ids, queries, strict=True)])
        rows.append([name, ms(median(each)), ms(np.mean(each)), median(each) / median(times["`search`"]), recall])
    table("A query from JPEG bytes", ["Call", "Median ms", "Mean ms", "Times `search`", "Original found"], rows)


def building() -> None:
    rows, folder = [], corpus.WORK / "match-building.cbir"
    for options in ([], ["--also", "keypoints"]):
        shutil.rmtree(folder, ignore_errors=True)
        _, cpu = run(*COMMAND, "build", corpus.PHOTOS / "corel1k", "-o", folder, *options)
        rows.append([" ".join(options) or "default", cpu, sum(file.stat().st_size for file in folder.iterdir()) / 1e6])
    table(
        "Building corel1k",
        ["Build", "CPU seconds", "kB an image", "Ratio"],
        ([*row, row[1] / rows[0][1]] for row in rows),
    )


def scale() -> None:
    large = Index.build(corpus.folder("100k"), corpus.WORK / "match-100k.cbir", descriptors=["keypoints"])
    # The large index has a dozen crops of each photo. One match is asked for, so that both do the same job.
    calls = {"10k": lambda query: library().match(query, k=1), "100k": lambda query: large.match(query, k=1)}
    times = _timed(calls, [query for pairs in edited(15).values() for _, query in pairs])
    table("`match` by size", ["Images", "Median ms"], ([name, ms(median(each))] for name, each in times.items()))


if __name__ == "__main__":
    one_thread()
    cv2.setNumThreads(1)
    for part in sys.argv[1:] or ("quality", "speed", "building"):
        {each.__name__: each for each in (quality, speed, building, scale)}[part]()
