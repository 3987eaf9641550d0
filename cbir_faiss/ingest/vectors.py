"""Vectors that users compute elsewhere and supply."""

import os
from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.images.sources import FilePath
from cbir_faiss.ingest.arguments import VectorMetric
from cbir_faiss.ingest.config import in_row_order
from cbir_faiss.models import check_name
from cbir_faiss.vectors.spec import SUPPLIED, Spec

LONGEST_VECTOR = 8192


def add_vectors(
    writer: Writer, name: str, vectors: ArrayLike | FilePath, ids: Sequence[str], metric: VectorMetric | None
) -> None:
    """Store a row of `vectors` for each of `ids`, under a descriptor name that is new or already supplied."""
    check_name(name)
    table, ids = _read_table(vectors), [writer.require(id) for id in ids]
    if len(table) != len(ids) or len(set(ids)) != len(ids):
        raise InputError(f"there are {len(table)} vectors for {len(set(ids))} different ids.")
    if metric not in (None, *get_args(VectorMetric)):
        raise InputError(f"the metric is cosine, euclidean or intersection, not {quoted(metric)}.")
    held = writer.row_format.specs.get(name)
    if held is None:
        spec = Spec(type=SUPPLIED, size=table.shape[1], metric=metric or "cosine")
        writer.set_specs(in_row_order(writer.row_format.specs | {name: spec}))
    elif not held.supplied or metric not in (None, held.metric):
        raise InputError(f'the index already has "{name}", of type {held.type} with {held.metric} distance.')
    row_format = writer.row_format
    for id, vector in zip(ids, table, strict=True):
        entry = writer.get(id)
        try:
            row_format.copy([name], row_format, row_format.pack({name: vector}, (name,)), entry.row)
        except InputError as error:
            raise InputError(f"the vector for {quoted(id)}: {error}") from error
        writer.put(entry._replace(gaps=entry.gaps - {name}))


def _read_table(vectors: ArrayLike | FilePath) -> NDArray[np.generic]:
    try:
        table = np.load(vectors, mmap_mode="r") if isinstance(vectors, str | os.PathLike) else np.asarray(vectors)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"can't read the vectors as one array of numbers: {error}") from error
    if not (isinstance(table, np.ndarray) and table.ndim == 2 and 0 < table.shape[1] <= LONGEST_VECTOR):
        raise InputError(f"the vectors must be a 2-D array, with a row of up to {LONGEST_VECTOR} numbers for each id.")
    return table
