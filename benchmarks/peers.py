"""Recall against speed, beside what one might use instead. The peers have their weights baked in.

python -m benchmarks.peers [10k 100k 1M]
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import cv2
import faiss
import numpy as np
from matplotlib.figure import Figure

from benchmarks import corpus
from benchmarks.common import ms, one_thread, race, table
from benchmarks.search import QUERIES, Vectors, recall
from cbir_faiss import Hit, Index, Ranking
from cbir_faiss.ann.fast_scan import FastScanIndex
from cbir_faiss.backends.folder.ann_files import ADD_ROWS
from cbir_faiss.backends.folder.snapshot import FolderSnapshot
from cbir_faiss.ranking import nearest
from cbir_faiss.ranking.plan import make_plan
from cbir_faiss.ranking.probe import Probe

BREADTHS = (24, 48, 96, 192, 384, 768, 1536)
# Users have nothing to set here. Other numbers of candidates only draw the curve.
CANDIDATES = {"candidates × 0.5": 0.5, "default": 1, "candidates × 2": 2}
HAND_BUILT = (300, 600, 1500, 4000)  # candidates


class Point(NamedTuple):
    method: str
    setting: str
    recall: float
    ms: float
    build_seconds: float
    megabytes: float


class HandBuilt:
    """What an expert would assemble for fixed weights: fast scan on roots, then L1 in 8 bits, then in 16."""

    KEPT = 28

    def __init__(self, vectors: Vectors) -> None:
        count = len(vectors.slots)
        lists = "" if count < 40_000 else f"IVF{int(2.5 * count**0.5)},"
        self._index = faiss.index_factory(vectors.size, f"PCAR192,{lists}PQ192x4fs")
        stride = max(count // 40_000, 1)
        sample = np.concatenate([vectors.of(block)[::stride] for block in vectors.blocks()])
        self._index.train(np.sqrt(sample))
        self._scale = 255 / np.quantile(sample[:4096], 0.999)
        self._coarse = np.concatenate([self._in_8_bits(vectors.of(block)) for block in vectors.blocks()])
        self._fine = np.concatenate([self._in_16_bits(vectors.of(block)) for block in vectors.blocks()])
        vectors.fill(self._index, root=True)
        self._ivf = faiss.try_extract_index_ivf(self._index)
        self.megabytes = (self._coarse.nbytes + faiss.serialize_index(self._index).nbytes) / 1e6

    def search(self, query: np.ndarray, size: int) -> np.ndarray:
        if self._ivf:
            self._ivf.nprobe = max(self._ivf.nlist * size * 40 // self._ivf.ntotal, 1)
        found = self._index.search(np.sqrt(query), size)[1][0]
        rows = self._coarse.take(found, 0)
        _, places = cv2.batchDistance(self._in_8_bits(query), rows, cv2.CV_32S, normType=cv2.NORM_L1, K=self.KEPT)
        kept = found[places[0]]
        overlaps = np.minimum(self._fine[kept], self._in_16_bits(query)).sum(axis=1, dtype=np.int32)
        return kept[np.argsort(-overlaps)[:20]]

    def _in_8_bits(self, vectors: np.ndarray) -> np.ndarray:
        return cv2.convertScaleAbs(vectors, alpha=float(self._scale))

    def _in_16_bits(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors * (8 * 65535)).clip(0, 65535).astype(np.uint16)


class Contest:
    """One collection's queries and their truth. A contender takes a query's number."""

    def __init__(self, index: Index, snapshot: FolderSnapshot, count: int) -> None:
        self._index, self._snapshot = index, snapshot
        self._weighting = make_plan(snapshot, Ranking()).weighting
        self._vectors = Vectors(index, self._weighting.weights)
        row_format, names = snapshot.row_format, self._weighting.names
        self._rows = [row_format.pack(index.extract(path), names) for path in corpus.queries()[:count]]
        # Rounded as ours are, or the peers would lose .001 of recall to the truth's 16 bits.
        self._queries = [row_format.unpack(row, names) for row in self._rows]
        self._cuts = [index.search(query, exact=True)[-1].distance for query in self._queries]
        self._numbers = range(count)

    def flat(self, name: str, metric: int, root: bool) -> Point:
        peer, cost = self._build(faiss.IndexFlat(self._vectors.size, metric), root)
        search = self._asking(peer, root)
        return Point(name, "", self._peer_recall(search), race({"": search}, self._numbers[:30], 3)[""], *cost)

    def close_rivals(self) -> Iterator[Point]:
        """These are close, so they take turns."""
        hnsw, cost = self._build(faiss.IndexHNSWFlat(self._vectors.size, 32, faiss.METRIC_L1), False)
        peers = {f"ef {ef}": self._asking(hnsw, False, faiss.SearchParametersHNSW(efSearch=ef)) for ef in BREADTHS}
        ours = {name: partial(self._ours, int(factor * nearest.CANDIDATES)) for name, factor in CANDIDATES.items()}
        our_cost, started = self._our_cost(), time.process_time()
        pipeline = HandBuilt(self._vectors)
        pipeline_cost = time.process_time() - started, pipeline.megabytes
        asked = [self._vectors.of(query) for query in self._queries]
        by_hand = {f"{size} listed": lambda n, size=size: pipeline.search(asked[n], size) for size in HAND_BUILT}
        with patch.object(nearest, "CANDIDATES"):
            times = race(ours | peers | by_hand, self._numbers[:300], 3)
            for name, search in ours.items():
                found = [[hit.distance for hit in search(number)] for number in self._numbers]
                yield Point("cbir-faiss", name, recall(found, self._cuts), times[name], *our_cost)
        for name, search in peers.items():
            yield Point("HNSW L1", name, self._peer_recall(search), times[name], *cost)
        for name, search in by_hand.items():
            yield Point("hand-built", name, self._peer_recall(search), times[name], *pipeline_cost)

    def _ours(self, candidates: int, number: int) -> list[Hit]:
        nearest.CANDIDATES = candidates
        return self._index.search(self._queries[number])

    def _our_cost(self) -> tuple[float, float]:
        started, rows = time.process_time(), self._snapshot.cache.rows
        ours = FastScanIndex.train(self._weighting.columns, rows, self._vectors.slots)
        for start in range(0, len(rows), ADD_ROWS):
            ours.add(rows[start : start + ADD_ROWS])
        return time.process_time() - started, faiss.serialize_index(ours.freeze()[0]).nbytes / 1e6

    def _build(self, peer: faiss.Index, root: bool) -> tuple[faiss.Index, tuple[float, float]]:
        faiss.omp_set_num_threads(2)
        started = time.process_time()
        self._vectors.fill(peer, root)
        took = time.process_time() - started
        one_thread()
        links = peer.hnsw.neighbors.size() if hasattr(peer, "hnsw") else 0
        return peer, (took, 4 * (peer.ntotal * peer.d + links) / 1e6)

    def _asking(self, peer: faiss.Index, root: bool, parameters: object = None) -> Callable[[int], np.ndarray]:
        asked = [self._vectors.of(query, root) for query in self._queries]
        return lambda number: peer.search(asked[number], 20, params=parameters)[1][0]

    def _peer_recall(self, search: Callable[[int], np.ndarray]) -> float:
        found = [
            Probe(self._snapshot, row).score(self._weighting, self._vectors.slots[search(number)]).distances
            for number, row in enumerate(self._rows)
        ]
        return recall(found, self._cuts)


def measure(size: str) -> list[Point]:
    index = corpus.index(size)
    with index.store.snapshot() as snapshot:
        contest = Contest(index, snapshot, QUERIES[size])
        return [
            *contest.close_rivals(),
            contest.flat("flat L1", faiss.METRIC_L1, root=False),
            contest.flat("flat L2 on roots", faiss.METRIC_L2, root=True),
        ]


def main(sizes: list[str]) -> None:
    one_thread()
    figure = Figure((4.2 * len(sizes), 3.6), layout="constrained")
    for size, axes in zip(sizes, figure.subplots(1, len(sizes), squeeze=False)[0], strict=True):
        points = measure(size)
        rows = (
            [name, setting, f"{found:.4f}", ms(took), f"{build:.1f}", f"{memory:,.0f}"]
            for name, setting, found, took, build, memory in points
        )
        table(size, ["Method", "Setting", "Recall@20", "ms", "Build, CPU s", "Memory, MB"], rows)
        for name in dict.fromkeys(point.method for point in points):
            curve = [(max(1 - point.recall, 1e-4), 1000 / point.ms) for point in points if point.method == name]
            axes.loglog(*np.transpose(curve), "o-", label=name)
        axes.set_xticks([1e-1, 1e-2, 1e-3, 1e-4], [".9", ".99", ".999", "≥ .9999"])
        axes.set(title=f"{size} images", xlabel="recall@20", ylabel="queries a second, one thread", xlim=(0.4, 6e-5))
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(corpus.WORK / "peers.png", dpi=90)


if __name__ == "__main__":
    main(sys.argv[1:] or ["10k"])
