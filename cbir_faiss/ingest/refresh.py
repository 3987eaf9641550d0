"""Bringing an index up to date with a folder. A first build is a refresh of an empty index."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from cbir_faiss.backends.folder.entry import Entry, File
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.backends.interface import Record
from cbir_faiss.errors import InputError
from cbir_faiss.images.walk import Found, Listing, is_image_name
from cbir_faiss.ingest import metadata, workers
from cbir_faiss.ingest.additions import fill_added
from cbir_faiss.ingest.changes import Changes, compare, make_id
from cbir_faiss.ingest.report import BuildReport, Skipped
from cbir_faiss.ingest.workers import Done, Task
from cbir_faiss.models import Metadata
from cbir_faiss.processes import can_start_pool, usable_cores
from cbir_faiss.vectors.extraction import computed
from cbir_faiss.vectors.spec import Spec

Progress = Callable[[int, int], None]
"""Takes how many files are done, and how many there are to do."""

COMMIT_SECONDS = 1.0
BYTES_PER_IMAGE = 200_000  # decoding this many bytes costs about as much as describing one image
TASK_IMAGES = 32
POOL_IMAGES = 200  # fewer are done before processes could start


class Refresh:
    """One pass over a folder. It commits as it goes, so that an interrupted pass resumes."""

    def __init__(self, writer: Writer, root: Path, listing: Listing, prefix: str) -> None:
        self.report = BuildReport()
        self._writer, self._root, self._prefix = writer, root, prefix
        self._owners = writer.owners(prefix)
        self._rows: dict[str, Metadata] = {}
        self._found: dict[str, Found] = {}
        for file in listing.files:
            id = make_id(prefix, file.path)
            if id not in self._owners:
                self._found[id] = file
            elif (owner := self._owners[id]) is not None:
                self._skip(file.path, f'its id "{id}" is taken by the folder with the prefix "{owner}"')
        for path, reason in listing.unreadable.items():
            if is_image_name(path) or not (root / path).is_symlink():
                self._skip(path, reason)
        # What can't be looked at just now keeps its entries.
        files = writer.files(prefix)
        hidden = tuple(make_id(prefix, path).rstrip("/") + "/" for path in listing.unreadable)
        self._ids = files.keys() | self._found.keys() | self._owners.keys()
        self._known = {id: file for id, file in files.items() if not f"{id}/".startswith(hidden)}
        self._changes: Changes = compare(root, self._found, self._known)

    def check_same_folder(self) -> None:
        """Refuse a folder that would replace most of the index, as a wrong path or a drive that is away would."""
        changes, known = self._changes, len(self._known)
        if self._root in self._writer.header.places(self._prefix, self._writer.folder):
            plausible = changes.recognized > 0 or 2 * len(changes.gone) <= known  # or all may have been edited
        else:
            plausible = 2 * changes.recognized >= known
        if known and not plausible:
            raise InputError(
                f"{self._root} holds {changes.recognized} of the {known} images that the index has from "
                f"{self._writer.header.places(self._prefix, self._writer.folder)[-1]}, so nothing was changed. "
                "Use --prefix NAME to add it as another folder, or --force to replace them."
            )

    def run(
        self,
        specs: Mapping[str, Spec],
        rows: Mapping[str, Metadata],
        processes: int | None,
        scheduler: str | None,
        progress: Progress | None,
    ) -> BuildReport:
        writer, report = self._writer, self.report
        self._rows, report.unmatched_metadata = metadata.match(rows, self._ids, self._prefix)
        writer.set_folder(self._prefix, self._root)
        self._follow_files()
        writer.set_specs(specs)
        self._update_metadata()
        writer.commit()

        lacking = {id for name in computed(writer.row_format) for id in writer.lacking(name)}
        fresh = set(self._changes.fresh)
        stale = sorted(lacking.intersection(self._found) - fresh)
        report.unchanged = len((self._found.keys() - fresh - lacking) - self._changes.renamed.keys())
        report.updated += fill_added(writer, [id for id in lacking if self._owners.get(id, "") is None])
        jobs = [
            (computed(writer.row_format), self._changes.fresh),
            (tuple(name for name in computed(writer.row_format) if name in writer.header.missing), stale),
        ]
        self._describe(jobs, processes, scheduler, progress)
        report.total = writer.header.total
        report.skipped.sort()
        return report

    def _follow_files(self) -> None:
        """Apply the changes that need no decoding."""
        writer, changes = self._writer, self._changes
        for id in changes.touched:
            writer.set_file(id, self._file(id, self._known[id].digest))
        writer.rename({old: (new, self._file(new, self._known[old].digest)) for new, old in changes.renamed.items()})
        for id in changes.gone:
            writer.delete(id)
        self.report.renamed, self.report.removed = len(changes.renamed), len(changes.gone)

    def _update_metadata(self) -> None:
        for id, row in self._rows.items():
            record = self._writer.get(id).record if self._writer.has(id) else None
            if record and (given := metadata.merge(id, record.given, row)) != record.given:
                self._writer.put(self._writer.get(id)._replace(record=record._replace(given=given)))
                self.report.metadata_changed += 1

    def _describe(
        self,
        jobs: list[tuple[tuple[str, ...], list[str]]],
        processes: int | None,
        scheduler: str | None,
        progress: Progress | None,
    ) -> None:
        batches = [(names, batch) for names, ids in jobs for batch in self._batches(ids)]
        total, done, committed = sum(len(ids) for _, ids in jobs), 0, time.monotonic()
        if not total:
            return
        if len(batches) * TASK_IMAGES < POOL_IMAGES or processes == 1 or not can_start_pool():
            processes = 0
        elif processes is None:
            processes = min(usable_cores(), len(batches) // 2)
        specs = self._writer.row_format.specs
        tasks = (Task(specs, names, [f"{self._root}/{self._found[id].path}" for id in ids]) for names, ids in batches)
        if progress:
            progress(0, total)
        with closing(workers.run(tasks, processes, scheduler)) as finished:
            for results, (names, ids) in zip(finished, batches, strict=True):
                for id, result in zip(ids, results, strict=True):
                    if isinstance(result, str):
                        self._skip(self._found[id].path, result)
                    else:
                        self._store(id, names, result)
                done += len(ids)
                if time.monotonic() - committed > COMMIT_SECONDS:
                    self._writer.commit()
                    committed = time.monotonic()
                if progress:
                    progress(done, total)

    def _batches(self, ids: list[str]) -> Iterator[list[str]]:
        """Split the ids into batches that cost about the same."""
        start, cost = 0, 0.0
        for stop, id in enumerate(ids, 1):
            cost += 1 + self._found[id].size / BYTES_PER_IMAGE
            if cost >= TASK_IMAGES or stop == len(ids):
                yield ids[start:stop]
                start, cost = stop, 0.0

    def _store(self, id: str, names: tuple[str, ...], done: Done) -> None:
        writer, found = self._writer, self._found[id]
        earlier = writer.get(id).record if writer.has(id) else None
        gaps = frozenset(writer.row_format.specs).difference(names)
        if earlier and gaps and isinstance((entry := writer.get(id)).origin, File):
            # The other descriptors still hold, if these are the bytes that they came from.
            if entry.origin.digest == done.digest:
                writer.row_format.copy(gaps, writer.row_format, entry.row, done.row)
                gaps &= entry.gaps
            elif len(names) < len(computed(writer.row_format)):
                self._skip(found.path, "it changed during the build")
                return
        given = earlier.given if earlier else "{}"
        if id in self._rows:
            given = metadata.merge(id, given, self._rows[id])
        writer.put(Entry(Record(id, done.width, done.height, given), done.row, self._file(id, done.digest), gaps))
        if earlier:
            self.report.updated += 1
        else:
            self.report.added += 1

    def _file(self, id: str, digest: bytes) -> File:
        found = self._found[id]
        return File(self._prefix, os.fsencode(found.path), found.size, found.stamp, digest)

    def _skip(self, path: str, reason: str) -> None:
        self.report.skipped.append(Skipped(make_id("", path), reason))
