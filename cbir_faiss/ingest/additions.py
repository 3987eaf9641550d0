"""Images that callers hand over, with no folder behind them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from PIL import Image

from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import CbirError, ImageError, InputError, quoted
from cbir_faiss.images.sources import ImageSource, read_source
from cbir_faiss.ingest.arguments import Addition, GivenMetadata
from cbir_faiss.ingest.describing import Done, describe
from cbir_faiss.ingest.ids import new_id
from cbir_faiss.ingest.metadata import checked
from cbir_faiss.ingest.report import Skipped
from cbir_faiss.models import Id, Metadata
from cbir_faiss.vectors.arrays import Features, Rows
from cbir_faiss.vectors.extraction import computed
from cbir_faiss.vectors.rows import RowFormat

BATCH = 16


class _Given(NamedTuple):
    """A copy of all that came with an image, so that the caller may reuse its own objects."""

    id: str
    metadata: Metadata
    vector_names: tuple[str, ...]
    row: Rows


def add_images(writer: Writer, items: Iterable[Addition], skip_bad: bool) -> list[Skipped]:
    """Add or replace images. Return those that were skipped, or without `skip_bad` raise at the first."""
    row_format, remaining, skipped = writer.row_format, iter(items), []
    batch: list[_Given] = []

    def refuse(id: str, error: CbirError) -> None:
        if not skip_bad:
            raise type(error)(f"can't add {quoted(id)}: {error}") if isinstance(error, ImageError) else error
        skipped.append(Skipped(id, str(error)))

    def images() -> Iterator[bytes | Image.Image]:
        """Fill `batch`. Each item is read whole before the next is asked for."""
        for item in remaining:
            id, image, metadata, vectors = _unpack(item)
            try:
                given, content = _copy_given(row_format, id, metadata, vectors), read_source(image)
            except (ImageError, InputError) as error:
                refuse(str(id), error)
            else:
                batch.append(given)
                yield content

    while results := describe(row_format, computed(row_format), islice(images(), BATCH), with_copies=True):
        for given, result in zip(batch, results, strict=True):
            if isinstance(result, Done):
                _put(writer, given, result)
            else:
                refuse(given.id, result)
        batch.clear()
    return skipped


def _unpack(item: Addition) -> tuple[Id, ImageSource, GivenMetadata | None, Features | None]:
    if not isinstance(item, Sequence) or isinstance(item, str | bytes) or not 2 <= len(item) <= 4:
        raise InputError(
            f"each item is (id, image), then optionally metadata and vectors, not this {type(item).__name__}."
        )
    return (*item, None, None)[:4]  # type: ignore[return-value]  # mypy can't count the padding


def _copy_given(row_format: RowFormat, id: Id, metadata: GivenMetadata | None, vectors: Features | None) -> _Given:
    id, vectors = new_id(id), {} if vectors is None else vectors
    if not isinstance(vectors, Mapping):
        raise InputError(f"the vectors of {quoted(id)} must be a dict by name, not a {type(vectors).__name__}.")
    for name in vectors:
        if not row_format.specs[row_format.column(name).name].supplied:
            raise InputError(f'"{name}" is computed from the image, so it can\'t be given.')
    names = tuple(vectors)
    return _Given(id, checked(id, {} if metadata is None else metadata), names, row_format.pack(vectors, names))


def _put(writer: Writer, given: _Given, done: Done) -> None:
    assert done.copy
    entry = done.as_entry(writer.find(given.id) or given.id, done.copy, given.metadata)
    writer.row_format.copy(given.vector_names, writer.row_format, given.row, entry.row)
    writer.put(entry._replace(gaps=entry.gaps.difference(given.vector_names)))
