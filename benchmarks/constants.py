"""What each tuned constant of the search buys. Each is varied alone, on the tuning queries.

python -m benchmarks.constants [NAME ...]

The values in the code aim at the least time for a recall of .998 with the default weights and .997 with random ones,
and at 10k for the exact first hit for 99.5% of altered photos.
"""

import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple
from unittest.mock import patch

from benchmarks import corpus
from benchmarks.common import ms, one_thread, race, table
from benchmarks.search import QUERIES, altered_queries, first_hits, recall_of, with_random_weights
from cbir_faiss import Index
from cbir_faiss.ann import ivf, projection
from cbir_faiss.ranking import nearest
from cbir_faiss.vectors import merging
from cbir_faiss.vectors.metrics.intersection import Intersection


class Constant(NamedTuple):
    owner: object
    size: str
    values: list[float]
    retrains: bool = False


CONSTANTS = {
    "CANDIDATES": Constant(nearest, "10k", [160, 200, 240, 320]),
    "FAR_END": Constant(nearest, "10k", [0.1, 0.25, 0.4]),
    "CROWDING": Constant(nearest, "100k", [0, 0.1, 0.2, 0.3]),
    "SCANNED_PER_CANDIDATE": Constant(ivf, "1M", [120, 200, 300]),
    "whitening": Constant(Intersection, "10k", [0, 0.05, 0.1, 0.15], retrains=True),
    "STEEPENING": Constant(projection, "100k", [0, 0.7, 1.35, 2], retrains=True),
    "FREQUENCY": Constant(projection, "10k", [1.2, 2, 2.8], retrains=True),
    "LOSS": Constant(merging, "10k", [0, 0.006, 0.02]),
    "REACH": Constant(projection, "10k", [2, 3, 5, 1000], retrains=True),
}


def sweep(name: str) -> Iterator[list[object]]:
    owner, size, values, retrains = CONSTANTS[name]
    index = corpus.index(size)
    plain = [(index.extract(path), {}) for path in corpus.queries(tuning=True)[: QUERIES[size]]]
    weighted, altered = with_random_weights(index, plain), altered_queries(index, tuning=True)[: QUERIES[size]]
    for value in values:
        with patch.object(owner, name, value):
            index = retrained(size) if retrains else corpus.index(size)  # opened afresh, with no 8-bit copies
            recalls = [f"{recall_of(index, asked):.4f}" for asked in (plain, weighted)]
            took = race({"": lambda pair, index=index: index.search(pair[0], **pair[1])}, plain + weighted, 3)[""]
            yield [f"{value:g}", f"{took:.3f}" if took < 1 else ms(took), *recalls, first_hits(index, altered)]


def retrained(size: str) -> Index:
    scratch = corpus.WORK / "retrained.cbir"
    shutil.rmtree(scratch, ignore_errors=True)
    corpus.index(size).backup(scratch)
    for path in scratch.glob("*.faiss"):
        path.unlink()
    return Index.open(scratch)


if __name__ == "__main__":
    one_thread()
    for name in sys.argv[1:] or CONSTANTS:
        header = [name, "ms", "Recall", "Recall, random weights", "Exact first hit"]
        table(f"{name}, at {CONSTANTS[name].size}", header, sweep(name))
