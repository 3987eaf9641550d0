"""An index's descriptors as a standard FAISS file, for programs that have FAISS alone."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.ann.projection import training_sample
from cbir_faiss.ann.rescaling import rescale
from cbir_faiss.backends.folder.files import write_whole
from cbir_faiss.backends.folder.store import Store
from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError, StorageError
from cbir_faiss.models import Stage, parse
from cbir_faiss.ranking.plan import DEFAULT_PRESET, presets
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Features, Floats, batches
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec


def export(snapshot: Snapshot, path: str | os.PathLike[str], names: Sequence[str] | None) -> dict[str, Any]:
    """Write an IndexFlatIP to `path` and its manifest to `path`.json, and return the manifest."""
    from cbir_faiss.ann.flat import standard_file

    if Store.exists(Path(path).parent):
        raise InputError(f"{os.fspath(path)} lies inside an index. Export to another folder.")
    names = list(dict.fromkeys(names or presets(snapshot)[DEFAULT_PRESET].weights))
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
    manifest = {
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


def rescaled_query(
    manifest: Mapping[str, Any], features: Features, weights: Mapping[str, float | list[float]]
) -> Floats:
    """Return the (1, d) query that orders an exported index by Σ w·(squared Euclidean distance).

    Histograms are compared by their square roots. For one Euclidean or any cosine descriptors, that is
    the index's own order; for histograms it is a close shortlist.
    """
    row_format = RowFormat({name: Spec.model_validate(spec) for name, spec in manifest["descriptors"].items()})
    weighting = Weighting(row_format, parse(Stage, {"weights": weights, "k": 1}).weights)
    row = row_format.pack(features, weighting.names)
    columns = row_format.columns.values()
    point = np.concatenate([column.embed(column.of(row)) for column in columns])
    scales = [
        np.full(column.size, weighting.weights.get(column.name, 0.0)) * weighting.components.get(column.name, 1)
        for column in columns
    ]
    return rescale((point - np.float32(manifest["center"]))[None], np.concatenate(scales))
