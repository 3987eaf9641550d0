"""How a published copy scales: recall, the server's work, and time. Queries come from outside the collection.

python -m benchmarks.postgres postgresql://... [10k 100k 1M]

Each size is published to a schema such as benchmark_10k. It stays there, so a second run is much quicker.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from benchmarks import corpus
from benchmarks.common import ms, one_thread, race, seconds, table
from benchmarks.search import recall
from cbir_faiss import Index
from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.models import Query
from cbir_faiss.querying import answer

QUERIES = 100
OURS = "FROM pg_class WHERE relnamespace = current_schema()::regnamespace"
WORK_DONE = f"""
SELECT sum(pg_stat_get_xact_tuples_returned(oid)), sum(pg_stat_get_xact_blocks_fetched(oid)) {OURS}"""
BYTES = f"SELECT sum(pg_total_relation_size(oid)) {OURS} AND relkind = 'r'"

Options = dict[str, Any]
_calls = count(1)


def random_weights(number: int) -> Options:
    random = np.random.default_rng([1, number])
    return {"weights": {name: random.random() for name in WEIGHTS["similar"]}}


def unseen_filter() -> Options:
    """Return a filter that passes the same half of the images each time, but that no cache has seen."""
    return {"where": {"shelf": {"lt": 199.5 + 0.1 / next(_calls)}}}


# The options of each kind of search, from the query's number.
KINDS: dict[str, Callable[[int], Options]] = {
    "Default": lambda number: {},
    "Random weights": random_weights,
    "Those, and a filter that passes 50%": lambda number: random_weights(number) | {"where": {"half": 1}},
    "Those, and a new such filter each time": lambda number: random_weights(number) | unseen_filter(),
    "Those, and a filter that passes 5%": lambda number: random_weights(number) | {"where": {"shelf": {"lt": 20}}},
    "A filter that passes 0.25%": lambda number: {"where": {"shelf": 7}},
}


class Copy:
    """One collection, published, with the queries' features."""

    def __init__(self, url: str, size: str) -> None:
        self.size, self.local = size, corpus.index(size)
        url += f"{'&' if '?' in url else '?'}schema=benchmark_{size.lower()}"
        self.publishing = seconds(self.local.publish, url, thumbnails=False)
        self.url, self.published = url, Index.open(url)
        self.queries = [self.local.extract(path) for path in corpus.queries()[:QUERIES]]

    def search(self, kind: str, number: int) -> list[float]:
        return [hit.distance for hit in self.published.search(self.queries[number], **KINDS[kind](number))]

    def first_search(self) -> float:
        """Return the median milliseconds of a search by a reader that has no lists yet."""
        took = []
        for features in self.queries[:9]:
            with Index.open(self.url) as reader:
                took.append(1000 * seconds(reader.search, features))
        return float(np.median(took))

    def quality_and_work(self, kind: str) -> list[str]:
        """Return the recall, and the mean numbers of rows and pages that the server reads for a search."""
        asked = [(features, KINDS[kind](number)) for number, features in enumerate(self.queries)]
        with self.published.snapshot() as snapshot:
            before = np.array(snapshot.run(WORK_DONE).fetchone(), float)
            found = [[hit.distance for hit in answer(snapshot, Query(**options), each)] for each, options in asked]
            work = (np.array(snapshot.run(WORK_DONE).fetchone(), float) - before) / len(asked)
        cuts = [self.local.search(each, exact=True, **options)[-1].distance for each, options in asked]
        return [f"{recall(found, cuts):.4f}", *(f"{amount:,.0f}" for amount in work)]

    def storage(self) -> list[str]:
        first = f"{ms(self.first_search())} ms"
        with self.published.snapshot() as snapshot:
            [(size,)] = snapshot.run(BYTES)
            return [self.size, f"{self.publishing:.1f} s", f"{size / snapshot.total / 1000:.1f} kB", first]


def searches(copies: list[Copy], kind: str) -> list[list[str]]:
    measured = [copy.quality_and_work(kind) for copy in copies]  # this also warms the caches
    took = race({copy.size: partial(copy.search, kind) for copy in copies}, range(QUERIES), 3)
    return [
        [kind, copy.size, *cells, ms(took[copy.size]), f"{took[copy.size] / took[copies[0].size]:.1f}×"]
        for copy, cells in zip(copies, measured, strict=True)
    ]


def main(url: str, *sizes: str) -> None:
    one_thread()
    copies = [Copy(url, size) for size in sizes or ["10k", "100k"]]
    table(
        "Publishing, without thumbnails",
        ["Images", "Time", "Tables, an image", "First search"],
        map(Copy.storage, copies),
    )
    header = ["Search", "Images", "Recall@20", "Rows read", "Pages read", "ms", f"Over {copies[0].size}"]
    table("Searching", header, (row for kind in KINDS for row in searches(copies, kind)))


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main(*sys.argv[1:])
