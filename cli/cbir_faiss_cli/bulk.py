"""Commands that write a whole index's results or vectors to a file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from cbir_faiss import Index, InputError
from cbir_faiss.export import read_matrix
from cbir_faiss_cli import options
from cbir_faiss_cli.formats import HitsCsv
from cbir_faiss_cli.output import progress, say


def neighbors(
    location: options.Location,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .csv or .jsonl file to write.")],
    k: options.K = 20,
    preset: options.Preset = None,
    weights: options.Weights = None,
    shortlist: options.Shortlist = None,
    exact: options.Exact = False,
    where: options.Where = None,
    of: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Search only from these images.")] = None,
    exclude: options.Exclude = None,
    group_by: options.GroupBy = None,
    max_distance: options.MaxDistance = None,
    rerank: options.Rerank = None,
) -> None:
    """Write every image's best hits to a file. It is replaced only once it is complete.

    Example: cbir-faiss neighbors shop.cbir -o similar.csv -k 10 --group-by sku
    """
    if output.suffix not in (".csv", ".jsonl"):
        raise InputError(f"{output} must end in .csv or .jsonl.")
    shared = options.ranking(
        preset,
        weights,
        shortlist,
        where,
        k=k,
        exact=exact,
        exclude=exclude,
        group_by=group_by,
        max_distance=max_distance,
        rerank=rerank,
    )
    count, notes = 0, list[str]()
    with (
        Index.open(location) as index,
        _replacing(output) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
        progress("images") as update,
    ):
        table = HitsCsv(file) if output.suffix == ".csv" else None
        for id, hits in index.neighbors(of=options.parse_where(of or []), progress=update, **shared):
            count, notes = count + 1, hits.notes
            if table:
                table.write(id, hits)
            else:
                found = [{"id": hit.id, "distance": hit.distance} for hit in hits]
                print(json.dumps({"query": id, "hits": found}), file=file)
    for note in notes:
        say(f"Note: {note}")
    say(f"Wrote the hits of {count:,} images to {output}")


def matrix(
    location: options.Location,
    name: Annotated[str, Argument(metavar="NAME", help="The descriptor.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .npy or .npz file to write.")],
) -> None:
    """Save one descriptor of every image, in order of id. A .npz file holds `vectors` and `ids`.

    Example: cbir-faiss matrix photos.cbir kdeh-hsv -o colors.npz
    """
    if output.suffix not in (".npy", ".npz"):
        raise InputError(f"{output} must end in .npy or .npz.")
    with Index.open(location) as index, index.snapshot() as snapshot:
        vectors, ids = read_matrix(snapshot, name), snapshot.ids(0, snapshot.total)
    with _replacing(output) as partial, partial.open("wb") as file:
        if output.suffix == ".npz":
            np.savez(file, vectors=vectors, ids=np.array(ids, str))
        else:
            np.save(file, vectors)
    say(f"Wrote {len(ids):,} × {vectors.shape[1]:,} numbers to {output}")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Give a file to write, and then move it to `path`, so that a reader never finds half of it."""
    if not path.parent.is_dir():
        raise InputError(f"can't write {path}: there is no folder {path.parent}.")
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
