"""Every feature, through Python, HTTP and the command line, at each size.

python -m benchmarks.features [1k 10k 100k]
"""

import json
import os
import shutil
import sys
from base64 import b64encode
from statistics import median

import uvloop

from benchmarks import corpus
from benchmarks.common import COMMAND, ms, one_thread, race, run, seconds, table
from benchmarks.load import request, search, send, serving
from cbir_faiss import Index
from cbir_faiss.evaluation import evaluate

COUNT = 40
FLAGS = {
    "similar": ({}, ""),
    **{
        name: ({"preset": name}, f"--preset {name}") for name in ("color", "texture", "shape", "copies", "hierarchical")
    },
    "two histograms": ({"weights": {"kdeh-hsv": 2, "kdeh-rg": 1}}, "--weight kdeh-hsv=2 --weight kdeh-rg=1"),
    "moments by component": ({"weights": {"moments-b": [0, 0, 0, 1, 1, 1]}}, "--weight moments-b=0,0,0,1,1,1"),
    "hue by bin": ({"weights": {"kdeh-hue": [1, 2] * 10}}, "--weight kdeh-hue=" + ",".join("12" * 10)),
    "moments and a histogram": (
        {"weights": {"moments-a": 1, "kdeh-hsv": 1}},
        "--weight moments-a=1 --weight kdeh-hsv=1",
    ),
    "exact": ({"exact": True}, "--exact"),
    "wide filter": ({"where": {"half": 1}}, "--where half=1"),
    "narrow filter": ({"where": {"shelf": 7}}, "--where shelf=7"),
    "filter and group_by": ({"where": {"half": 1}, "group_by": "shelf"}, "--where half=1 --group-by shelf"),
    "third page": ({"offset": 40}, "--offset 40"),
    "two stages": ({"shortlist": [{"weights": {"kdeh-hsv": 1}, "k": 200}]}, "--shortlist kdeh-hsv:200"),
    "graph rerank": ({"rerank": "graph"}, "--rerank graph"),
}


def measure(size: str) -> dict[str, list[float | None]]:
    """Return the milliseconds of each feature in Python, over HTTP and as a command."""
    folder = corpus.WORK / "scratch.cbir"
    shutil.rmtree(folder, ignore_errors=True)
    corpus.index(size).backup(folder)
    os.sync()
    index, paths = Index.open(folder), corpus.queries()[:COUNT]
    ids = index.ids()[:: len(index) // COUNT]
    times: dict[str, list[float | None]] = {}

    def command(*arguments: object) -> float:
        return 1000 * median(run(*COMMAND, *arguments)[0] for _ in range(3))

    with serving(folder) as (_, port):

        def http(requests: list[bytes]) -> float:
            return 1000 * median(uvloop.run(send(port, iter(requests), 60)))

        def query(name: str, asked: list[dict], *arguments: object) -> None:
            python = race({"": lambda options: index.search(**options)}, asked, 5)[""]
            plain = [each | {"image": b64encode(each["image"]).decode()} if "image" in each else each for each in asked]
            times[name] = [python, http([search(**each) for each in plain]), command("query", folder, *arguments)]

        for name, (options, flags) in FLAGS.items():
            query(name, [{"id": id, **options} for id in ids], "--id", ids[0], *flags.split())
        fresh = [{"id": id, "where": {"shelf": {"lt": 200 + n}}} for n, id in enumerate(ids)]  # more than are kept
        query("wide filter, new each time", fresh, "--id", ids[0], "--where", "shelf<200")
        shown = [[hit.id for hit in index.search(id=id)] for id in ids]
        marks = [f"--{'irrelevant' if place % 3 == 0 else 'relevant'}={id}" for place, id in enumerate(shown[0])]
        for method in ("ridge", "fei"):
            asked = [
                {"id": id, "relevant": hits[1::3] + hits[2::3], "irrelevant": hits[::3], "feedback": method}
                for id, hits in zip(ids, shown, strict=True)
            ]
            query(f"feedback, {method}", asked, "--id", ids[0], "--feedback", method, *marks)
        query(
            "palette", [{"palette": f"hsl({9 * n},70%,45%):3,navy"} for n in range(COUNT)], "--palette", "#d22:3,navy"
        )
        query("by image", [{"image": path.read_bytes()} for path in paths], paths[0])
        batch = request("POST", "/search/batch", json.dumps({"queries": [{"id": id} for id in ids]}).encode())
        times[f"batch of {COUNT}"] = [
            race({"": lambda _: index.search_many(ids=ids)}, [0])[""],
            http([batch] * 5),
            command("query", folder, *(f"--id={id}" for id in ids)),
        ]
        times["add"] = [
            1000 * median(seconds(index.add, f"python/{n}", path) for n, path in enumerate(paths)),
            http([request("PUT", f"/images/http/{n}", path.read_bytes()) for n, path in enumerate(paths)]),
            None,
        ]
        times["update metadata"] = [
            1000 * median(seconds(index.update_metadata, id, {"price": 1}) for id in ids),
            http([request("PATCH", f"/images/{id}", b'{"price": 2}') for id in ids]),
            None,
        ]
        times["remove"] = [
            1000 * median(seconds(index.remove, f"python/{n}") for n in range(3, COUNT)),
            http([request("DELETE", f"/images/http/{n}") for n in range(COUNT)]),
            1000 * median(run(*COMMAND, "remove", folder, f"python/{n}")[0] for n in range(3)),
        ]
    photos = corpus.folder(size)
    times["open and search"] = [race({"": lambda id: Index.open(folder).search(id=id)}, ids[:5])[""], None, None]
    Index.build(photos, folder).close()
    times["refresh"] = [1000 * seconds(Index.build, photos, folder), None, command("build", photos, "-o", folder)]
    times["eval, 100 queries"] = [
        1000 * seconds(evaluate, index, sample=100),
        None,
        1000 * run(*COMMAND, "eval", folder, "--sample=100")[0],
    ]
    shutil.rmtree(folder)
    return times


def main(sizes: list[str]) -> None:
    one_thread()
    results = [measure(size) for size in sizes]
    header = ["Feature", *(f"{way} {size}" for way in ("Python", "HTTP", "CLI") for size in sizes)]
    rows = (
        [name, *(ms(each[name][way]) if each[name][way] else "" for way in range(3) for each in results)]
        for name in results[0]
    )
    table("Milliseconds a call", header, rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["1k", "10k", "100k"])
