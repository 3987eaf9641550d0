"""How well the presets, the graph, feedback and `copies` do on real photos.

python -m benchmarks.quality [ranking] [copies]
"""

import sys
from collections.abc import Iterator

import numpy as np
from PIL import Image

from benchmarks import corpus
from benchmarks.alterations import ALTERATIONS
from benchmarks.common import table
from benchmarks.typical import tuning_classes
from cbir_faiss.evaluation import evaluate

COLLECTIONS = ("corel1k", "corel5k", "caltech50", "coil20")
SAMPLE = 1000


def ranking() -> None:
    indexes = {name: corpus.labelled(name) for name in COLLECTIONS}
    weights = indexes["corel1k"].info()["presets"]["similar"]["weights"]

    def scores(held_out: bool, **options: object) -> Iterator[str]:
        for name, index in indexes.items():
            passed = {path.name for path in tuning_classes(corpus.PHOTOS / name)} if held_out else set()
            classes = [
                each for key, each in evaluate(index, sample=SAMPLE, **options).classes.items() if key not in passed
            ]
            means = np.average(
                [(each.precision[20], each.map) for each in classes], 0, [each.queries for each in classes]
            )
            yield "{:.3f} / {:.3f}".format(*means)

    rankings = {f"`{name}`": {"preset": name} for name in ("similar", "color", "texture", "shape", "hierarchical")}
    rankings |= {"`similar`, graph rerank": {"rerank": "graph"}, "`kdeh-hsv` alone": {"weights": {"kdeh-hsv": 1}}}
    table(
        "P@20 / mAP, all classes",
        ["Ranking", *COLLECTIONS],
        ([name, *scores(False, **each)] for name, each in rankings.items()),
    )
    ablations = {"`similar`": {}, "with graph rerank": {"rerank": "graph"}}
    ablations |= {f"without `{name}`": {"weights": weights | {name: 0}} for name in weights}
    rows = ([name, *scores(True, **each)] for name, each in ablations.items())
    table("P@20 / mAP, queries from the held-out classes", ["Ranking", *COLLECTIONS], rows)

    def feedback(method: str) -> list[str]:
        after = (
            evaluate(index, sample=SAMPLE, rounds=1, feedback=method, at=(20, 40)).rounds for index in indexes.values()
        )
        return [
            f"{2 * first.precision[40] - first.precision[20]:.3f} → {second.unseen_precision[20]:.3f}"
            for first, second in after
        ]

    rows = ([f"`{method}`", *feedback(method)] for method in ("ridge", "fei", "fei-inverse"))
    table("P@20 among images not yet shown: the next page, and after marking 20", ["Method", *COLLECTIONS], rows)


def color_photos(count: int) -> list[str]:
    ids = [id for id in corpus.labelled("").ids() if not id.startswith("coil20")]
    return np.random.default_rng(2024).permutation(ids)[:count].tolist()


def copies() -> None:
    index, ids = corpus.labelled(""), color_photos(1000)
    originals = [Image.open(corpus.PHOTOS / id).convert("RGB") for id in ids]

    def first(alter: object, preset: str, exact: bool = False) -> float:
        results = index.search_many(map(alter, originals), preset=preset, exact=exact, k=1)
        return float(np.mean([hits[0].id == id for id, hits in zip(ids, results, strict=True)]))

    rows = (
        [name, first(alter, "copies"), first(alter, "similar"), first(alter, "similar", exact=True)]
        for name, alter in ALTERATIONS.items()
    )
    header = ["Alteration", "`copies`", "`similar`", "`similar`, exact"]
    table("The original comes first among 10,000, for 1,000 photos", header, rows)


if __name__ == "__main__":
    for part in (ranking, copies):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
