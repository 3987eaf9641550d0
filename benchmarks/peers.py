"""Recall against speed, beside what one might use instead. The peers have their weights baked in.

python -m benchmarks.peers [10k 100k 1M]
"""

import sys
import time
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import faiss
import numpy as np
from matplotlib.figure import Figure

from benchmarks import corpus
from benchmarks.common import ms, one_thread, race, table
from benchmarks.search import QUERIES, Vectors, recall
from cbir_faiss import Ranking
from cbir_faiss.search import nearest
from cbir_faiss.search.parts import Trainer
from cbir_faiss.search.plan import make_plan
from cbir_faiss.search.probe import Probe

Point = tuple[str, str, float, float, float, float]
"""A method, its setting, recall, milliseconds, seconds to build, and megabytes in memory."""


def measure(size: str) -> Iterator[Point]:
    index = corpus.index(size)
    vectors = Vectors(index, index.info()["presets"]["similar"]["weights"])
    # Rounded as ours are, or the peers would lose .001 of recall to the truth's 16 bits.
    layout, names = vectors.layout, tuple(vectors.weights)
    queries = [
        layout.unpack(layout.pack(index.extract(path), names), names) for path in corpus.queries()[: QUERIES[size]]
    ]
    cuts = [index.search(query, exact=True)[-1].distance for query in queries]

    with index.store.reading() as reader:
        weighting, rows = make_plan(reader, Ranking()).weighting, reader.snapshot.rows
        probes = [Probe(reader, reader.layout.pack(query, weighting.names)) for query in queries]
        started = time.process_time()
        ours = Trainer(reader.layout, rows, vectors.slots).train(weighting.names)
        for start in range(0, len(rows), 2048):
            ours.add(rows[start : start + 2048])
        cost = time.process_time() - started, faiss.serialize_index(ours.freeze()[0]).nbytes / 1e6
        # Users have nothing to set here. Other lengths of the shortlist only draw the curve.
        for factor in (0.4, 0.6, 1, 2):
            with patch.object(nearest, "SHORTLIST", factor * nearest.SHORTLIST):
                found = [[hit.distance for hit in index.search(query)] for query in queries]
                yield (
                    "cbir-faiss",
                    "default" if factor == 1 else f"shortlist × {factor}",
                    recall(found, cuts),
                    race({"": index.search}, queries)[""],
                    *cost,
                )

        for name, make, root in (
            ("flat L1", partial(faiss.IndexFlat, vectors.size, faiss.METRIC_L1), False),
            ("flat L2 on roots", partial(faiss.IndexFlatL2, vectors.size), True),
            ("HNSW L1", partial(faiss.IndexHNSWFlat, vectors.size, 32, faiss.METRIC_L1), False),
        ):
            faiss.omp_set_num_threads(2)
            started = time.process_time()
            peer = vectors.fill(make(), root)
            links = peer.hnsw.neighbors.size() if name == "HNSW L1" else 0
            cost = time.process_time() - started, 4 * (peer.ntotal * peer.d + links) / 1e6
            one_thread()
            asked = [vectors.of(query, root) for query in queries]
            for breadth in (24, 48, 96, 192, 384, 768) if links else (0,):
                search = partial(
                    peer.search, k=20, params=faiss.SearchParametersHNSW(efSearch=breadth) if links else None
                )
                found = [
                    probe.score(weighting, vectors.slots[search(each)[1][0]]).distances
                    for probe, each in zip(probes, asked, strict=True)
                ]
                took = race({"": search}, asked if links else asked[:30], 3)[""]
                yield name, f"ef {breadth}" if links else "", recall(found, cuts), took, *cost
            del peer, search


def main(sizes: list[str]) -> None:
    one_thread()
    figure = Figure((4.2 * len(sizes), 3.6), layout="constrained")
    for size, axes in zip(sizes, figure.subplots(1, len(sizes), squeeze=False)[0], strict=True):
        points = list(measure(size))
        rows = (
            [name, setting, f"{found:.4f}", ms(took), f"{build:.1f}", f"{memory:,.0f}"]
            for name, setting, found, took, build, memory in points
        )
        table(size, ["Method", "Setting", "Recall@20", "ms", "Build, CPU s", "Memory, MB"], rows)
        for name in dict.fromkeys(point[0] for point in points):
            curve = [(max(1 - point[2], 1e-4), 1000 / point[3]) for point in points if point[0] == name]
            axes.loglog(*np.transpose(curve), "o-", label=name)
        axes.set_xticks([1e-1, 1e-2, 1e-3, 1e-4], [".9", ".99", ".999", "≥ .9999"])
        axes.set(title=f"{size} images", xlabel="recall@20", ylabel="queries a second, one thread", xlim=(0.4, 6e-5))
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(corpus.WORK / "peers.png", dpi=90)


if __name__ == "__main__":
    main(sys.argv[1:] or ["10k"])
