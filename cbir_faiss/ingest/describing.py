"""From images to all that an index stores of them. Worker processes run this."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from PIL import Image

from cbir_faiss.backends.folder.entry import Copy, Entry, File, digest
from cbir_faiss.backends.interface import Record
from cbir_faiss.errors import CbirError, ImageError, InputError
from cbir_faiss.images.exif import Capture
from cbir_faiss.images.thumbnails import encode, make_thumbnail
from cbir_faiss.ingest.arguments import TIMEOUT
from cbir_faiss.ingest.fetching import read_each
from cbir_faiss.models import Metadata
from cbir_faiss.vectors.arrays import Rows
from cbir_faiss.vectors.extraction import Described, Extractor
from cbir_faiss.vectors.rows import RowFormat
from cbir_faiss.vectors.spec import Spec


class Task(NamedTuple):
    """A batch of files to describe."""

    specs: dict[str, Spec]
    names: tuple[str, ...]
    """The descriptors to compute."""
    locations: list[str]
    """Absolute paths, or URLs."""
    with_copies: bool = False
    timeout: float = TIMEOUT
    """The seconds that one download may take."""


class Done(NamedTuple):
    """An image that has been described."""

    row: Rows
    gaps: frozenset[str]
    """The descriptors that were not computed."""
    width: int
    height: int
    facts: Metadata
    digest: bytes | None
    """None for an image that came as pixels."""
    copy: Copy | None

    def as_entry(self, id: str, origin: File | Copy, metadata: Metadata) -> Entry:
        """Return the image's entry, with `metadata` as the user's own."""
        entry = Entry(Record(id, self.width, self.height, "{}"), self.row, origin, self.gaps)
        return entry.with_metadata(metadata, self.facts)


Results = list[Done | CbirError]
"""For each image, in order: what came of it, or why nothing did."""


class _Content(NamedTuple):
    """What must be taken from an image while it is in memory."""

    digest: bytes | None
    size: int | None
    thumbnail: bytes | None


def describe_files(task: Task) -> Results:
    """Read and describe a task's files."""
    return describe(RowFormat(task.specs), task.names, read_each(task.locations, task.timeout), task.with_copies)


def describe(
    row_format: RowFormat, names: tuple[str, ...], images: Iterable[bytes | Image.Image | CbirError], with_copies: bool
) -> Results:
    """Describe images, with one at a time in memory. An error among `images` is passed on as its result."""
    contents: list[_Content | CbirError] = []

    def readable() -> Iterator[bytes | Image.Image]:
        for image in images:
            contents.append(image if isinstance(image, CbirError) else _content(image, with_copies))
            if not isinstance(image, CbirError) and isinstance(contents[-1], _Content):
                yield image

    described = iter(Extractor(row_format, names).many(readable()))
    return [each if isinstance(each, CbirError) else _done(row_format, each, next(described)) for each in contents]


def facts_of(capture: Capture, size: int | None) -> Metadata:
    """Return the metadata that an image's file gives: when and with what it was taken, and its size in bytes."""
    facts: Metadata = {"taken": capture.taken, "camera": capture.camera, "bytes": size}
    return {key: value for key, value in facts.items() if value is not None}


def _content(image: bytes | Image.Image, with_copy: bool) -> _Content | CbirError:
    try:
        thumbnail = make_thumbnail(image) if with_copy else None
    except ImageError as error:
        return type(error)(str(error))  # without the traceback, which holds the image
    return (
        _Content(digest(image), len(image), thumbnail) if isinstance(image, bytes) else _Content(None, None, thumbnail)
    )


def _done(row_format: RowFormat, content: _Content, described: Described | ImageError) -> Done | CbirError:
    if isinstance(described, ImageError):
        return described
    features, decoded = described
    try:
        row = row_format.pack(features, tuple(name for name in row_format.specs if name in features))
    except InputError as error:  # a plug-in gave a bad vector
        return error
    copy = None
    if content.thumbnail:
        copy = Copy(content.thumbnail, encode(decoded.image, "PNG", compress_level=1), None, content.digest)
    gaps, facts = frozenset(row_format.specs.keys() - features), facts_of(decoded.capture, content.size)
    return Done(row, gaps, decoded.width, decoded.height, facts, content.digest, copy)
