"""Loading a manifest: a file of ids, the locations of their images, and metadata."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from cbir_faiss.backends.folder.entry import Copy, digest
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import CbirError, ImageError, InputError, quoted
from cbir_faiss.images.sources import FilePath
from cbir_faiss.ingest import metadata
from cbir_faiss.ingest.batches import Checkpoints, Job, Runner
from cbir_faiss.ingest.build import building
from cbir_faiss.ingest.config import Choice
from cbir_faiss.ingest.describing import Done
from cbir_faiss.ingest.fetching import is_url, require_fsspec, without_secrets
from cbir_faiss.ingest.gaps import fill_from_copies, lacking_by_id, missing_by_descriptor, with_other_columns
from cbir_faiss.ingest.ids import new_id
from cbir_faiss.ingest.report import BuildReport, Skipped
from cbir_faiss.ingest.retention import Retention
from cbir_faiss.ingest.sheets import Row, read_rows
from cbir_faiss.models import Metadata
from cbir_faiss.text import spellings
from cbir_faiss.vectors.extraction import computed
from cbir_faiss.vectors.spec import Spec

DOWNLOAD_BYTES = 200_000  # a guess, for cutting batches


class Item(NamedTuple):
    """A valid row of a manifest."""

    place: str
    id: str
    image: str
    """As the manifest gives it."""
    location: str
    """An absolute path or a URL."""
    metadata: Metadata


class Manifest(NamedTuple):
    items: list[Item]
    skipped: list[Skipped]
    """The rows that aren't valid."""


def read_manifest(path: FilePath, lists: Sequence[str]) -> Manifest:
    """Read a manifest. Raises InputError if it can't be read as a whole, and MissingExtraError if URLs can't be."""
    folder, manifest = Path(path).absolute().parent, Manifest([], [])
    for row in read_rows(path, lists, required=["image"]):
        image = row.values.pop("image", None)
        try:
            manifest.items.append(_item(row, image, folder))
        except InputError as error:
            manifest.skipped.append(_skipped(row.place, row.id, str(image or ""), str(error)))
    if any(is_url(item.location) for item in manifest.items):
        require_fsspec()
    return manifest


def _item(row: Row, image: object, folder: Path) -> Item:
    if row.fault:
        raise InputError(f"it {row.fault}")
    if not isinstance(image, str):
        raise InputError("its image must be a path or a URL")
    return Item(row.place, new_id(row.id), image, _locate(image, folder), metadata.checked(row.id, row.values))


def _locate(image: str, folder: Path) -> str:
    if image.lower().startswith("file://"):
        from urllib.request import url2pathname  # slow to import

        return url2pathname(urlsplit(image).path)
    if is_url(image):
        return image
    path = str(folder / image)
    # The manifest may have been written on Windows, or on a system that encodes accents another way.
    forms = dict.fromkeys([path, *spellings(path.replace("\\", "/"))])
    return path if len(forms) == 1 else next(filter(os.path.exists, forms), path)


def _skipped(place: str, id: str, image: str, reason: str) -> Skipped:
    shown = without_secrets(image) if is_url(image) else image
    row = f"{place}, id {quoted(id)}" if id else place
    return Skipped(shown[:500] or id[:500] or place, f"{row}: {reason}")


def from_manifest(manifest: Manifest, path: Path, choice: Choice, refetch: bool, runner: Runner) -> BuildReport:
    """Add a manifest's images to the index at `path`, which is created if need be."""
    with building(path, choice) as writer:
        return Load(writer, manifest, refetch).run(choice.specs(writer.header.specs), runner)


class Load:
    """One pass over a manifest. It commits as it goes, and passes over the images that an earlier pass loaded."""

    def __init__(self, writer: Writer, manifest: Manifest, refetch: bool) -> None:
        self._writer, self._items, self._refetch = writer, manifest.items, refetch
        self._report = BuildReport(skipped=list(manifest.skipped))
        self._retention = Retention(writer)
        self._waiting: dict[str, tuple[Item, str]] = {}
        """By stored id: each item that must be read, with its stamp."""

    def run(self, specs: Mapping[str, Spec], runner: Runner) -> BuildReport:
        """Apply every row, and leave the index with the descriptors `specs`."""
        writer, report = self._writer, self._report
        writer.set_specs(specs)
        checkpoints, jobs = Checkpoints(writer), []
        lacking, everything = lacking_by_id(writer), computed(writer.row_format)
        for item in self._items:
            id, (stamp, size) = writer.find(item.id) or item.id, _stamp(item)
            if self._update_in_place(id, item, stamp) and id not in lacking:
                report.unchanged += 1
            else:
                self._waiting[id] = item, stamp
                jobs.append(Job(id, item.location, size, everything))
            checkpoints.commit_if_due()
        with closing(runner.describe(writer, jobs, with_copies=True)) as results:
            for job, result in results:
                self._store(job.id, result)
        others = [id for id in lacking_by_id(writer) if isinstance(writer.get(id).origin, Copy)]
        report.updated += fill_from_copies(writer, others)
        report.total, report.missing = writer.header.total, missing_by_descriptor(writer)
        return report

    def _update_in_place(self, id: str, item: Item, stamp: str) -> bool:
        """Apply the row's metadata if the index has the id, and tell whether its image is current."""
        if not self._writer.has(id):
            return False
        entry = self._writer.get(id)
        try:
            self._report.metadata_changed += metadata.update(self._writer, entry, item.metadata) is not None
        except InputError:  # it is too long once merged, which `_store` reports
            return False
        return entry.origin.stamp == stamp and not self._refetch

    def _store(self, id: str, result: Done | CbirError) -> None:
        item, stamp = self._waiting.pop(id)
        try:
            if isinstance(result, CbirError):
                raise result
            self._put(id, item, stamp, result)
        except (ImageError, InputError) as error:
            self._report.skipped.append(_skipped(item.place, item.id, item.image, str(error)))

    def _put(self, id: str, item: Item, stamp: str, done: Done) -> None:
        assert done.copy
        writer, report = self._writer, self._report
        entry = done.as_entry(id, done.copy._replace(stamp=stamp), {})
        if not writer.has(id):
            writer.put(metadata.merged(entry, item.metadata))
            report.added += 1
            return
        earlier = writer.get(id)
        own = metadata.merged(earlier, item.metadata).own_metadata
        if earlier.origin.digest != done.digest:
            writer.put(self._retention.edit(earlier, entry).with_metadata(own))
            report.updated += 1
        elif earlier.gaps - entry.gaps:
            origin = entry.origin if isinstance(earlier.origin, Copy) else earlier.origin
            entry = entry._replace(origin=origin).with_metadata(own)
            writer.put(with_other_columns(writer.row_format, entry, earlier))
            report.updated += 1
        else:
            if isinstance(earlier.origin, Copy):
                writer.set_stamp(id, stamp)
            report.unchanged += 1


def _stamp(item: Item) -> tuple[str, int]:
    """Return text that changes whenever the item's image may have, and the image's likely size."""
    if is_url(item.location):
        version, size = "", DOWNLOAD_BYTES
    else:
        try:
            status = os.stat(item.location)  # noqa: PTH116 - pathlib would cost as much as the call
        except (OSError, ValueError):
            return "", 0
        version, size = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}", status.st_size
    # A hash, because a URL may hold a password.
    return digest(f"{item.location}\0{version}".encode(errors="backslashreplace")).hex(), size
