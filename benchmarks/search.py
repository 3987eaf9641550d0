"""Search against FAISS flat L1, and what else must not grow with the collection.

python -m benchmarks.search [flat] [hard] [cores] [catalog] [hierarchical] [processes] [10k 100k 1M]
"""

import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import faiss
import numpy as np
from PIL import Image

from benchmarks import corpus
from benchmarks.common import COMMAND, memory_mb, ms, one_thread, race, run, seconds, table
from benchmarks.load import serving
from cbir_faiss import Index
from cbir_faiss.vectors.arrays import batches

QUERIES = {"1k": 300, "10k": 1000, "100k": 400, "1M": 150}


class Vectors:
    """An index's vectors as plain arrays, with weights baked in, for baselines and for the truth."""

    def __init__(self, index: Index, weights: dict[str, float]) -> None:
        self.index, self.weights = index, weights
        with index.snapshot() as snapshot:
            self.slots, self.row_format = snapshot.select().slots, snapshot.row_format

    def of(self, features: dict[str, np.ndarray], root: bool = False) -> np.ndarray:
        """Return vectors whose L1 distance is twice ours; with `root`, their square roots."""
        total = sum(self.weights.values())
        joined = np.concatenate([features[name] * (weight / total) for name, weight in self.weights.items()], axis=-1)
        return np.atleast_2d(np.sqrt(joined) if root else joined)

    def blocks(self) -> Iterator[dict[str, np.ndarray]]:
        with self.index.snapshot() as snapshot:
            for some in batches(self.slots, 8192):
                yield self.row_format.unpack(snapshot.read(some), self.weights)

    def fill(self, index: faiss.Index, root: bool = False) -> faiss.Index:
        for block in self.blocks():
            index.add(self.of(block, root))
        return index

    @property
    def size(self) -> int:
        return sum(self.row_format.columns[name].size for name in self.weights)


def recall(found: list[list[float]], cuts: list[float]) -> float:
    """Return the share of hits whose true distance is within the true 20th, so ties are allowed for."""
    return float(np.mean([np.array(distances) <= cut + 1e-9 for distances, cut in zip(found, cuts, strict=True)]))


def recall_of(index: Index, asked: list[tuple[dict, dict]]) -> float:
    found = [[hit.distance for hit in index.search(features, **options)] for features, options in asked]
    return recall(
        found, [index.search(features, **options | {"exact": True})[-1].distance for features, options in asked]
    )


def with_random_weights(index: Index, asked: list[tuple[dict, dict]]) -> list[tuple[dict, dict]]:
    random, names = np.random.default_rng(1), index.info()["presets"]["similar"]["weights"]
    return [(query, {"weights": {name: random.random() for name in names}}) for query, _ in asked]


def altered_queries(index: Index, tuning: bool = False) -> list[dict]:
    """Return the features of indexed photos, a third each turned, made grey, and with red and blue swapped."""
    changes = [
        lambda image: image.transpose(Image.Transpose.ROTATE_90),
        lambda image: image.convert("L"),
        lambda image: Image.merge("RGB", image.split()[::-1]),
    ]
    photos = corpus.indexed_color_photos()[tuning::2][:900]
    return [index.extract(changes[n % 3](Image.open(path).convert("RGB"))) for n, path in enumerate(photos)]


def first_hits(index: Index, queries: list[dict]) -> str:
    same = [index.search(query)[0].distance == index.search(query, exact=True)[0].distance for query in queries]
    return f"{np.mean(same):.2%}"


def against_flat(size: str) -> list[object]:
    index, random = corpus.index(size), np.random.default_rng(1)
    queries = [index.extract(path) for path in corpus.queries()[: QUERIES[size]]]
    info = index.info()
    weights = info["presets"]["similar"]["weights"]
    histograms = [name for name, each in info["descriptors"].items() if each["metric"] == "intersection"]
    plain = [(query, {}) for query in queries]
    weighted = with_random_weights(index, plain)
    subsets = (random.permutation(histograms)[: random.integers(1, len(histograms) + 1)].tolist() for _ in queries)
    any_of = [
        (query, {"weights": {name: random.random() for name in names}})
        for query, names in zip(queries, subsets, strict=True)
    ]

    vectors = Vectors(index, weights)
    flat = vectors.fill(faiss.IndexFlat(vectors.size, faiss.METRIC_L1))
    baked = [vectors.of(query) for query in queries]
    # Our exact scan gives the truth below, so check it against FAISS's.
    for query, vector in zip(queries[:10], baked, strict=False):
        ours = [hit.distance for hit in index.search(query, exact=True)]
        np.testing.assert_allclose(ours, flat.search(vector, 20)[0][0] / 2, atol=1e-3)
    ours = {
        "default": plain,
        "weighted": weighted,
        "any": any_of,
        "exact": [(query, {"exact": True}) for query in queries],
    }
    contenders = {name: lambda n, asked=asked: index.search(asked[n][0], **asked[n][1]) for name, asked in ours.items()}
    rounds = 1 if size == "1M" else 3
    for call in contenders.values():  # load the FAISS indexes, and map the rows
        race({"": call}, range(len(queries)), 1)
    timed = range(len(queries) // 2)
    times = race({"flat": lambda n: flat.search(baked[n], 20), **contenders}, timed, rounds)
    cells = (
        f"{ms(times[name])} ms, {times['flat'] / times[name]:.1f}×, {recall_of(index, asked):.4f}"
        for name, asked in ours.items()
    )
    return [size, f"{ms(times['flat'])} ms", *cells]


def hard(size: str) -> list[object]:
    index, random = corpus.index(size), np.random.default_rng(2)
    altered = altered_queries(index)[: QUERIES[size]]
    palettes = [(None, {"palette": "#{:06x}:3,#{:06x}".format(*random.integers(2**24, size=2))}) for _ in range(100)]
    recalls = (recall_of(index, asked) for asked in ([(query, {}) for query in altered], palettes))
    return [size, first_hits(index, altered), *(f"{each:.4f}" for each in recalls)]


def cores(size: str) -> list[object]:
    index = corpus.index(size)
    queries = [index.extract(path) for path in corpus.queries()[:400]]

    def loop(some: list[dict]) -> list:
        return [index.search(query) for query in some]

    def batch(some: list[dict]) -> list:
        faiss.omp_set_num_threads(2)
        found = index.search_many(some)
        faiss.omp_set_num_threads(1)
        return found

    with ThreadPoolExecutor(2) as threads:
        ways = {
            "loop": loop,
            "batch": batch,
            "threads": lambda some: list(threads.map(loop, [some[::2], some[1::2]])),
        }
        assert index.search_many(queries) == loop(queries)
        times = race(ways, [queries], 9)
    return [size, ms(times["loop"] / len(queries)), *(f"{times['loop'] / times[way]:.2f}×" for way in list(ways)[1:])]


def catalog(size: str) -> list[object]:
    """Each of these passes half of the images, in a copy where five neighboring files share a SKU."""
    scratch = corpus.WORK / "scratch.cbir"
    corpus.index(size).backup(scratch)
    with Index.open(scratch) as index:
        ids = index.ids()
        days = (f"2024-{n % 12 + 1:02}-{n % 28 + 1:02}" for n in range(len(ids)))
        extras = ({"sku": f"s{n // 5}", "day": day, "sale": n % 2 or None} for n, day in enumerate(days))
        index.update_metadata_many(dict(zip(ids, extras, strict=True)))
        options = {
            "plain": {"where": {"half": 1}},
            "group": {"where": {"half": 1}, "group_by": "sku"},
            "not": {"where": {"half": {"not": 1}}},
            "exists": {"where": {"sale": {"exists": True}}},
            "dates": {"where": {"day": {"gte": "2024-07-01"}}},
        }
        searches = {name: lambda id, each=each: index.search(id=id, **each) for name, each in options.items()}
        firsts = {name: 1000 * seconds(search, ids[0]) for name, search in searches.items()}
        times = race(searches, ids[:: len(ids) // 200])
    shutil.rmtree(scratch)
    return [size, *(f"{ms(times[name])} ({ms(firsts[name])})" for name in options)]


def hierarchical(size: str) -> list[object]:
    index = corpus.index(size)
    queries = [index.extract(path) for path in corpus.queries()[: QUERIES[size]]]
    blocks = list(Vectors(index, {"moments-a": 1, "moments-b": 1}).blocks())
    first, second = (np.concatenate([block[name] for block in blocks]) for name in ("moments-a", "moments-b"))

    with index.snapshot() as snapshot:
        by_id = np.argsort([label.id for label in snapshot.records(snapshot.select().slots)])

    def squared(table: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return ((table - vector) ** 2).sum(axis=1)

    def scan(query: dict) -> np.ndarray:
        kept = np.argpartition(squared(first, query["moments-a"]), 100)[:100]
        return kept[np.argsort(squared(second[kept], query["moments-b"]))[:20]]

    def truth(query: dict) -> np.ndarray:
        """Return the distances in doubles, with ties going by id."""
        kept = by_id[np.argsort(squared(first, query["moments-a"].astype(float))[by_id], kind="stable")[:100]]
        return np.sort(np.sqrt(squared(second[kept], query["moments-b"].astype(float))))[:20]

    times = race({"ours": lambda query: index.search(query, preset="hierarchical"), "scan": scan}, queries)
    same = [
        np.allclose([hit.distance for hit in index.search(q, preset="hierarchical")], truth(q), 1e-9, 0)
        for q in queries
    ]
    return [size, ms(times["scan"]), ms(times["ours"]), f"{sum(same)} of {len(same)}"]


def whole_process(size: str) -> list[object]:
    index = corpus.index(size)
    folder, paths = index.store.folder, corpus.queries()[:15]
    pairs = [(run(sys.executable, "-c", "import faiss")[0], run(*COMMAND, "query", folder, path)[0]) for path in paths]
    bare, query = map(median, zip(*pairs, strict=True))
    with serving(folder) as (process, _):
        private = memory_mb(process.pid, "RssAnon")
    on_disk = sum(path.stat().st_size for path in folder.iterdir()) / len(index)
    # On a copy, and enough of them that the FAISS files are brought up to date at least once.
    with Index.open(shutil.copytree(folder, corpus.WORK / "scratch.cbir")) as copy:
        os.sync()
        adds = [1000 * seconds(copy.add, f"new/{n}", corpus.queries()[n % 300]) for n in range(1100)]
    shutil.rmtree(corpus.WORK / "scratch.cbir")
    return [
        size,
        f"{1000 * query:.0f} ms, {query / bare:.2f}×",
        f"{private:.0f} MB",
        f"{on_disk:,.0f} B",
        f"{ms(median(adds))} / {ms(np.mean(adds))} ms",
    ]


TABLES = {
    "flat": (
        "`index.search(features)`: time, speed-up and recall@20",
        ["Images", "Flat L1", "Default weights", "Random weights", "Random histograms and weights", "`exact`"],
        against_flat,
    ),
    "hard": (
        "Hard queries",
        ["Images", "Altered photos: exact first hit", "Altered photos: recall@20", "Palettes: recall@20"],
        hard,
    ),
    "cores": ("Many queries, on two cores", ["Images", "A loop, ms", "`search_many`", "Two threads"], cores),
    "catalog": (
        "Filtered searches in ms, and the first after a commit",
        ["Images", "A value", "That and `group_by`", "`not`", "`exists`", "Dates"],
        catalog,
    ),
    "hierarchical": ("Hierarchical, in ms", ["Images", "NumPy scan", "Ours", "Exact"], hierarchical),
    "processes": (
        "Whole processes",
        [
            "Images",
            "`query IMAGE`, and over `import faiss`",
            "Private memory, served",
            "Disk an image",
            "`add`, median / mean",
        ],
        whole_process,
    ),
}


def main(arguments: list[str]) -> None:
    one_thread()
    sizes = [each for each in arguments if each not in TABLES] or ["10k"]
    for name in [each for each in arguments if each in TABLES] or TABLES:
        title, header, measure = TABLES[name]
        table(title, header, map(measure, sizes))


if __name__ == "__main__":
    main(sys.argv[1:])
