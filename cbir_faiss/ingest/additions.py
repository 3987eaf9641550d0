"""Images and vectors that callers hand over, with no folder behind them."""

import os
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.backends.folder.entry import Copy, Entry
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.backends.interface import Record
from cbir_faiss.descriptors.base import WORKING_SIZE, Metric
from cbir_faiss.errors import ImageError, InputError
from cbir_faiss.images.decode import ImageSource, decode
from cbir_faiss.images.thumbnails import encode, make_thumbnail
from cbir_faiss.ingest.config import in_row_order
from cbir_faiss.ingest.metadata import to_json
from cbir_faiss.models import Metadata, check_name
from cbir_faiss.vectors.arrays import Features
from cbir_faiss.vectors.extraction import Extractor, computed
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import SUPPLIED, Spec

LONGEST_ID = 1024
LONGEST_VECTOR = 8192
BATCH = 16


class Addition(NamedTuple):
    id: str
    image: ImageSource
    metadata: Metadata | None = None
    vectors: Features | None = None


def check_id(id: object) -> None:
    if not (isinstance(id, str) and 0 < len(id) <= LONGEST_ID) or any(
        char < " " or "\ud800" <= char <= "\udfff" for char in id
    ):
        raise InputError(f"an id is text of 1 to {LONGEST_ID} characters, with no control codes, not {id!r:.60}.")


def add_images(writer: Writer, items: Iterable[tuple[Any, ...]]) -> None:
    row_format = writer.row_format
    extractor = Extractor(row_format, computed(row_format))
    additions = (Addition(*item) for item in items)
    while batch := list(islice(additions, BATCH)):
        for (id, image, metadata, vectors), described in zip(
            batch, extractor.many(each.image for each in batch), strict=True
        ):
            check_id(id)
            if isinstance(described, ImageError):
                raise type(described)(f'can\'t add "{id}": {described}') from described
            for name in vectors or ():
                if not row_format.specs[row_format.column(name).name].supplied:
                    raise InputError(f'"{name}" is computed from the image, so it can\'t be given.')
            features = {**described.features, **(vectors or {})}
            record = Record(id, described.width, described.height, to_json(id, {} if metadata is None else metadata))
            working = encode(decode(image, _kept_size(row_format)).image, "PNG", compress_level=1)
            copy = Copy(make_thumbnail(image), working)
            writer.put(
                Entry(
                    record,
                    row_format.pack(features, tuple(features)),
                    copy,
                    frozenset(row_format.specs.keys() - features),
                )
            )


def _kept_size(row_format: RowFormat) -> int:
    return min((row_format.specs[name].descriptor.working_size for name in computed(row_format)), default=WORKING_SIZE)


def fill_added(writer: Writer, ids: Sequence[str]) -> int:
    """Give added images the descriptors that they lack, from the copies that the index keeps."""
    row_format = writer.row_format
    for id in sorted(ids):
        entry = writer.get(id)
        assert isinstance(entry.origin, Copy)
        names = [name for name in computed(row_format) if name in entry.gaps]
        kept = stored_size(entry.origin.working)
        for name in names:
            fits = row_format.specs[name].descriptor.working_size <= kept
            described = Extractor(row_format, [name]).one(entry.origin.working if fits else entry.origin.thumbnail)
            row_format.copy([name], row_format, row_format.pack(described.features, (name,)), entry.row)
        writer.put(entry._replace(gaps=entry.gaps.difference(names)))
    return len(ids)


def stored_size(png: bytes) -> int:
    return max((decoded := decode(png, 16)).width, decoded.height)


def add_vectors(
    writer: Writer,
    name: str,
    vectors: ArrayLike | str | os.PathLike[str],
    ids: Sequence[str],
    metric: Metric | None,
) -> None:
    check_name(name)
    try:
        is_file = isinstance(vectors, str | os.PathLike)
        table = np.load(vectors, mmap_mode="r") if is_file else np.asarray(vectors)  # type: ignore[arg-type]
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"can't read the vectors as one array of numbers: {error}") from error
    if not (isinstance(table, np.ndarray) and table.ndim == 2 and 0 < table.shape[1] <= LONGEST_VECTOR):
        raise InputError(f"the vectors must be a 2-D array, with a row of up to {LONGEST_VECTOR} numbers for each id.")
    if len(table) != len(ids) or len(set(ids)) != len(ids):
        raise InputError(f"there are {len(table)} vectors for {len(set(ids))} different ids.")
    if metric not in (None, "cosine", "euclidean", "intersection"):
        raise InputError(f'the metric is cosine, euclidean or intersection, not "{metric}".')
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
            raise InputError(f'the vector for "{id}": {error}') from error
        writer.put(entry._replace(gaps=entry.gaps - {name}))
