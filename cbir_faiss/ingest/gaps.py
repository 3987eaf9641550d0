"""Descriptors that some images lack: listing them, and filling them in."""

from collections import defaultdict
from collections.abc import Collection

from cbir_faiss.backends.folder.entry import Copy, Entry
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.images.decode import decode
from cbir_faiss.ingest.batches import Checkpoints
from cbir_faiss.ingest.describing import Done, describe
from cbir_faiss.vectors.extraction import computed
from cbir_faiss.vectors.rows import RowFormat


def missing_by_descriptor(writer: Writer) -> dict[str, list[str]]:
    """Return the sorted ids that lack each computed descriptor, if any do."""
    return {name: sorted(writer.lacking(name)) for name in computed(writer.row_format) if name in writer.header.missing}


def lacking_by_id(writer: Writer) -> dict[str, tuple[str, ...]]:
    """Return the computed descriptors that each image lacks, if it lacks any."""
    lacking: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name, ids in missing_by_descriptor(writer).items():
        for id in ids:
            lacking[id] += (name,)
    return dict(lacking)


def with_other_columns(row_format: RowFormat, entry: Entry, other: Entry) -> Entry:
    """Return `entry` with the vectors that it lacks taken from `other`, an entry of the same picture."""
    row_format.copy(entry.gaps, row_format, other.row, entry.row)
    return entry._replace(gaps=entry.gaps & other.gaps)


def fill_from_copies(writer: Writer, ids: Collection[str]) -> int:
    """Compute what added images lack from the working pictures that the index keeps. Return how many gained any.

    A descriptor with another working size stays missing: from a resized picture, its vector would differ from
    the one that a query with the original gets.
    """
    row_format, filled, checkpoints = writer.row_format, 0, Checkpoints(writer)
    sizes = {name: row_format.specs[name].descriptor.working_size for name in computed(row_format)} if ids else {}
    for entry in map(writer.get, sorted(ids)):
        assert isinstance(entry.origin, Copy)
        kept = decode(entry.origin.working, 16)  # only for its size
        side = max(kept.width, kept.height)
        if names := tuple(name for name, size in sizes.items() if name in entry.gaps and size == side):
            [done] = describe(row_format, names, [entry.origin.working], with_copies=False)
            if isinstance(done, Done):
                writer.put(with_other_columns(row_format, entry, entry._replace(row=done.row, gaps=done.gaps)))
                filled += 1
                checkpoints.commit_if_due()
    return filled
