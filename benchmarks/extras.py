"""The optional parts: a pretrained embedding, and PostgreSQL.

python -m benchmarks.extras embedding
python -m benchmarks.extras postgresql://... [10k 100k]
"""

import sys
import time

import numpy as np

from benchmarks import corpus
from benchmarks.common import ms, one_thread, race, seconds, table
from benchmarks.search import recall
from cbir_faiss import Index
from cbir_faiss.evaluation import evaluate


def embedding() -> None:
    started = time.perf_counter()
    index = Index.build(
        corpus.PHOTOS / "corel1k", corpus.WORK / "corel1k-embedding.cbir", descriptors=["embedding", "kdeh-hsv"]
    )
    print(f"Described {index.report.added} images in {time.perf_counter() - started:.0f} s.")
    ids = index.ids()
    colors = {id: index.features(id)["kdeh-hsv"] for id in ids}
    rankings = {
        f"`embedding` 1, `kdeh-hsv` {weight}": {"weights": {"embedding": 1, "kdeh-hsv": weight}}
        for weight in (0, 0.5, 1, 2, 4)
    }
    rankings["60 by `embedding`, then `kdeh-hsv`"] = {
        "shortlist": [{"weights": {"embedding": 1}, "k": 60}],
        "weights": {"kdeh-hsv": 1},
    }

    def row(name: str) -> list[object]:
        scores, results = evaluate(index, **rankings[name]), index.search_many(ids=ids, **rankings[name])
        apart = [
            1 - np.minimum(colors[id], colors[hit.id]).sum()
            for id, hits in zip(ids, results, strict=True)
            for hit in hits
        ]
        cuts = [hits[-1].distance for hits in index.search_many(ids=ids, exact=True, **rankings[name])]
        found = recall([[hit.distance for hit in hits] for hits in results], cuts)
        return [name, scores.precision[20], scores.map, float(np.mean(apart)), f"{found:.4f}"]

    table("Corel-1k", ["Ranking", "P@20", "mAP", "The hits' color distance", "Recall@20"], map(row, rankings))


def database(url: str, size: str) -> list[object]:
    local, random = corpus.index(size), np.random.default_rng(1)
    url += f"{'&' if '?' in url else '?'}schema=benchmark_{size.lower()}"
    publishing = seconds(local.publish, url, thumbnails=False)
    remote, queries = Index.open(url), [local.extract(path) for path in corpus.queries()[:100]]
    names = local.info()["presets"]["similar"]["weights"]
    weighted = [{"weights": {name: random.random() for name in names}} for _ in queries]
    cells = [size, f"{publishing:.1f} s"]
    for options in (
        [{}] * len(queries),
        weighted,
        [each | {"where": {"half": 1}} for each in weighted],
        [{"where": {"shelf": 7}}] * len(queries),
    ):
        asked = list(zip(queries, options, strict=True))
        found = [[hit.distance for hit in remote.search(query, **each)] for query, each in asked]
        cuts = [local.search(query, exact=True, **each)[-1].distance for query, each in asked]
        took = race({"": lambda pair: remote.search(pair[0], **pair[1])}, asked, 3)[""]
        cells.append(f"{ms(took)} ms, {recall(found, cuts):.4f}")
    return cells


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    if sys.argv[1] == "embedding":
        embedding()
    else:
        one_thread()
        header = ["Images", "Publishing", "Default", "Random weights", "Those and a wide filter", "Narrow filter"]
        table(
            "PostgreSQL on loopback: time and recall@20",
            header,
            (database(sys.argv[1], size) for size in sys.argv[2:] or ["10k"]),
        )
