"""An index's descriptors for other programs: as a plain array, or as a standard FAISS file."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
from pydantic import JsonValue

from cbir_faiss.ann.projection import training_sample
from cbir_faiss.ann.rescaling import rescale
from cbir_faiss.backends.folder.files import write_whole
from cbir_faiss.backends.folder.store import Store
from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError, StorageError
from cbir_faiss.models import Preset, parse
from cbir_faiss.ranking.presets import SIMILAR, presets
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Features, Floats, batches
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec


class ExportManifest(TypedDict):
    descriptors: dict[str, dict[str, JsonValue]]
    center: list[float]
    ids: list[str]


def read_matrix(snapshot: Snapshot, name: str) -> Floats:
    """Return one descriptor's vectors in order of id, with NaN for the images that lack it."""
    column, slots = snapshot.row_format.column(name), snapshot.slots_by_id()
    matrix = np.empty((len(slots), column.size), np.float32)
    for places in batches(np.arange(len(slots)), 4096):
        matrix[places] = column.unpack(snapshot.read(slots[places], column.start, column.stop))
    if name in snapshot.missing:
        matrix[~snapshot.select(None, [name]).holds(slots)] = np.nan
    return matrix


def export(snapshot: Snapshot, path: str | os.PathLike[str], names: Sequence[str] | None) -> ExportManifest:
    """Write an IndexFlatIP to `path` and its manifest to `path`.json, and return the manifest."""
    from cbir_faiss.ann.flat import standard_file

    if Store.exists(Path(path).parent):
        raise InputError(f"{os.fspath(path)} lies inside an index. Export to another folder.")
    names = list(dict.fromkeys(names or presets(snapshot)[SIMILAR].weights))
    columns = [snapshot.row_format.column(name) for name in names]
    if unfit := [column for column in columns if column.index_kind not in ("flat", "fast-scan")]:
        raise InputError(f'"{unfit[0].name}" has the metric {unfit[0].metric}, which no inner product can compute.')
    slots = snapshot.select(None, names).slots

    def points(slots: np.ndarray) -> Floats:
        rows = snapshot.read(slots)
        return np.hstack([column.embed(column.of(rows)) for column in columns])

    size = sum(column.size for column in columns)
    center = np.median(points(training_sample(slots)), axis=0) if len(slots) else np.zeros(size, np.float32)
    content = standard_file(size, (points(some) - center for some in batches(slots, 4096)))
    manifest: ExportManifest = {
        "descriptors": {name: snapshot.row_format.specs[name].model_dump() for name in names},
        "center": center.tolist(),
        "ids": [record.id for record in snapshot.records(slots)],
    }
    try:
        write_whole(Path(path), [content])
        write_whole(Path(f"{os.fspath(path)}.json"), [json.dumps(manifest).encode()])
    except OSError as error:
        raise StorageError(f"can't write {os.fspath(path)}: {error.strerror}.") from error
    return manifest


def rescaled_query(manifest: ExportManifest, features: Features, weights: Mapping[str, float | list[float]]) -> Floats:
    """Return the (1, d) query that orders an exported index by Σ w·(squared Euclidean distance).

    Histograms are compared by their square roots, which only approximates the index's own order. For one
    Euclidean descriptor or for cosine ones, the order is the same.

    Args:
        manifest: What `Index.export` returned, or read from its JSON file.
        features: The query's vectors, as from `Index.extract`.
        weights: As for `Index.search`.

    Raises:
        InputError: A weight names a descriptor that wasn't exported, or that the features lack.
    """
    row_format = RowFormat({name: Spec.model_validate(spec) for name, spec in manifest["descriptors"].items()})
    weighting = Weighting(row_format, parse(Preset, {"weights": weights}).weights)
    row = row_format.pack(features, weighting.names)
    columns = row_format.columns.values()
    point = np.concatenate([column.embed(column.of(row)) for column in columns])
    scales = [
        np.full(column.size, weighting.weights.get(column.name, 0.0)) * weighting.components.get(column.name, 1)
        for column in columns
    ]
    return rescale((point - np.array(manifest["center"], np.float32))[None], np.concatenate(scales))
