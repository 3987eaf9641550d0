"""The pretrained models against the model-free default.

python -m benchmarks.meaning cost      CPU time, download and disk
python -m benchmarks.meaning quality   precision on a sample, and search by words; six minutes the first time
python -m benchmarks.meaning small     precision of the small model on whole collections

The small model, its input size and every weight were chosen on each collection's first, third, fifth... class.
The sample is drawn from the other classes.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import cycle
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np

from benchmarks import corpus
from benchmarks.common import ms, one_thread, race, table
from cbir_faiss import Index
from cbir_faiss.backends.folder.entry import Entry, File
from cbir_faiss.backends.folder.store import Store
from cbir_faiss.backends.interface import Record
from cbir_faiss.descriptors.embedding.checkpoint import Checkpoint, locate
from cbir_faiss.descriptors.embedding.process import run_apart
from cbir_faiss.descriptors.presets import WEIGHTS, built_in_weights
from cbir_faiss.evaluation import evaluate
from cbir_faiss.processes import ONE_THREAD

MODELS = ("embedding-small", "embedding", "embedding-text")
# For each collection: how many images of a class are sampled, and how many hits are scored.
SAMPLED = {"caltech50": (15, 10), "corel5k": (10, 5), "coil20": (8, 3)}
BLENDS = 20_000
TIMED_IMAGES = {None: 500, "embedding-small": 500, "embedding": 24, "embedding-text": 12}
PALETTES = ("red", "navy", "yellow", "green", "white")


def cost() -> None:
    os.environ.update(ONE_THREAD)  # for the model process
    one_thread()
    photos = np.random.default_rng(0).permutation(sorted((corpus.PHOTOS / "corel1k").glob("*/*"))).tolist()
    folders = {model: _linked(f"timed-{count}", photos[:count]) for model, count in TIMED_IMAGES.items()}
    rounds = [{model: _build_seconds(model, folder) for model, folder in folders.items()} for _ in range(3)]
    builds = {model: 1000 * median(each[model] for each in rounds) / TIMED_IMAGES[model] for model in folders}
    indexes = {model: Index.open(_scratch(model)) for model in folders}
    searches = race({model: indexes[model].search for model in (None, "embedding-small")}, photos[-100:])
    searches |= race({model: indexes[model].search for model in MODELS[1:]}, photos[-3:], 3)
    table(
        "Corel-1k's photos, on one thread: ms an image, and the ratio to the default",
        ["Added to the default", "Build", "Ratio", "Search by image", "Ratio", "Download, MB", "Index, KB an image"],
        (
            [
                model or "nothing",
                *(
                    cell
                    for each in (builds, searches)
                    for cell in (ms(each[model]), f"{each[model] / each[None]:.1f}×")
                ),
                *_sizes(index, model),
            ]
            for model, index in indexes.items()
        ),
    )
    texts = [f"{number} buses" for number in range(10)]  # once each, as a text's vector is cached
    words = race({"text": lambda text: indexes["embedding-text"].search(text=text)}, texts, 1)
    print(f"\nA search by new words takes {ms(words['text'])} ms.")


def _scratch(model: str | None) -> Path:
    return corpus.WORK / f"timed-{model}.cbir"


def _build_seconds(model: str | None, folder: Path) -> float:
    """Return the CPU time of this process and the model's, once the model is loaded."""
    shutil.rmtree(_scratch(model), ignore_errors=True)
    Index.create(_scratch(model), also=[model] if model else None).close()
    started = time.process_time() + run_apart(time.process_time)
    Index.build(folder, _scratch(model), workers=1).close()
    return time.process_time() + run_apart(time.process_time) - started


def _sizes(index: Index, model: str | None) -> list[str]:
    with index.snapshot() as snapshot:
        row_bytes = 2 * snapshot.row_format.width
    files: list[Path] = []
    if model:
        options = index.info()["descriptors"][model]
        files = list(run_apart(locate, Checkpoint(options["model"], options["revision"])).iterdir())
    return [f"{sum(file.stat().st_size for file in files) / 1e6:.0f}", f"{row_bytes / 1000:.1f}"]


def quality() -> None:
    photos = list(_sample())
    collections = {_id(photo): {"collection": photo.parts[-3]} for photo in photos}
    index = Index.build(_linked("sample", photos), corpus.WORK / "meaning.cbir", also=MODELS, metadata=collections)
    rankings = {"`similar`": WEIGHTS["similar"]}
    for model in MODELS:
        rankings[f"`{model}` alone"] = {model: 1.0}
        types = {name: name for name in (model, *WEIGHTS["similar"])}
        rankings[f"`meaning` with `{model}`"] = built_in_weights(types)["meaning"]

    def precision(weights: dict[str, float], name: str, k: int) -> float:
        return evaluate(index, at=[k], weights=weights, where={"collection": name}).precision[k]

    table(
        f"Precision on {len(index):,} images of the held-out classes",
        ["Ranking", *(f"{name}, P@{k}" for name, (_, k) in SAMPLED.items()), "Mean"],
        (
            [title, *(row := [precision(weights, name, k) for name, (_, k) in SAMPLED.items()]), mean(row)]
            for title, weights in rankings.items()
        ),
    )
    _words(index, sorted({photo.parent.name for photo in photos if photo.parts[-3] == "caltech50"}))


def _words(index: Index, labels: Sequence[str]) -> None:
    examples = sorted(corpus.PHOTOS.glob("corel1k/*/*"))[::40]  # from outside the sample
    companions: dict[str, list[dict[str, Any]]] = {
        "alone": [{} for _ in labels],
        "with a palette": [{"palette": palette} for _, palette in zip(labels, cycle(PALETTES))],
        "with an example": [{"image": index.extract(photo)} for photo in examples[: len(labels)]],
    }
    blended = _blended(index)

    def row(title: str) -> list[object]:
        precisions, recalls = [], []
        for label, options in zip(labels, companions[title], strict=True):
            query = options | {"text": label.replace("_", " ")}
            precisions.append(mean(hit.id.startswith(f"caltech50/{label}/") for hit in index.search(k=10, **query)))
            cut = blended.search(exact=True, **query)[-1].distance
            recalls.append(mean(hit.distance <= cut for hit in blended.search(**query)))
        return [title, float(mean(precisions)), float(mean(recalls))]

    header = ["Words", "P@10 in the sample", f"Recall@20 among {BLENDS:,} blends"]
    table(f"The names of {len(labels)} classes of caltech50, as text", header, map(row, companions))


def _blended(index: Index) -> Index:
    """Return an index large enough to be searched through FAISS. Each row mixes three of the sample's."""
    path, random = corpus.WORK / "meaning-blends.cbir", np.random.default_rng(0)
    shutil.rmtree(path, ignore_errors=True)
    with index.snapshot() as source:
        row_format = source.row_format
        names = tuple(row_format.columns)
        features = row_format.unpack(source.read(source.select().slots), names)
    with closing(Store.create(path, row_format.specs)) as store, store.writing() as writer:
        writer.set_folder("", corpus.WORK)
        for number in range(BLENDS):
            chosen, shares = random.integers(len(index), size=3), random.dirichlet([4, 1, 1])
            row = row_format.pack({name: shares @ each[chosen] for name, each in features.items()}, names)
            writer.put(Entry(Record(str(number), 192, 128, "{}"), row, File("", str(number).encode(), 0, "", b"")))
    return Index.open(path)


def small() -> None:
    rankings = [{"preset": "similar"}, {"weights": {"embedding-small": 1}}, {"preset": "meaning"}]

    def row(name: str) -> list[object]:
        index = Index.build(corpus.PHOTOS / name, corpus.WORK / f"{name}-small.cbir", also=["embedding-small"])
        return [name, *(evaluate(index, at=[20], sample=1000, **each).precision[20] for each in rankings)]

    header = ["Whole collection, 1,000 queries", "`similar`", "`embedding-small` alone", "`meaning`"]
    table("The small model: P@20", header, map(row, ("corel1k", *SAMPLED)))


def _sample() -> Iterator[Path]:
    random = np.random.default_rng(0)
    for name, (count, _) in SAMPLED.items():
        for folder in sorted((corpus.PHOTOS / name).iterdir())[1::2]:
            yield from random.permutation(sorted(folder.iterdir()))[:count]


def _id(photo: Path) -> str:
    return photo.relative_to(corpus.PHOTOS).as_posix()


def _linked(name: str, photos: Sequence[Path]) -> Path:
    """Return a folder of links to the photos."""
    root = corpus.WORK / f"meaning-{name}"
    for photo in photos:
        if not (link := root / _id(photo)).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(photo)
    return root


if __name__ == "__main__":
    commands = {"cost": cost, "quality": quality, "small": small}
    if len(sys.argv) != 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]]()
