"""Bringing an index up to date with a folder. A first build is a refresh of an empty index."""

import os
from collections.abc import Mapping
from contextlib import closing, suppress

from cbir_faiss.backends.folder.entry import File
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import CbirError, DamagedIndexError
from cbir_faiss.images.capture import read_capture
from cbir_faiss.ingest import metadata, updates
from cbir_faiss.ingest.batches import Checkpoints, Job, Runner
from cbir_faiss.ingest.describing import Done, facts_of
from cbir_faiss.ingest.gaps import fill_from_copies, lacking_by_id, missing_by_descriptor, with_other_columns
from cbir_faiss.ingest.ids import path_id
from cbir_faiss.ingest.report import BuildReport, Skipped
from cbir_faiss.ingest.retention import Retention
from cbir_faiss.ingest.survey import Survey
from cbir_faiss.models import Metadata
from cbir_faiss.vectors.extraction import computed
from cbir_faiss.vectors.spec import Spec


class Refresh:
    """One pass over a folder. It commits as it goes, so that an interrupted pass resumes."""

    def __init__(self, writer: Writer, survey: Survey, rows: Mapping[str, Metadata]) -> None:
        """`rows` is the metadata that came with the build."""
        self._writer, self._survey = writer, survey
        self._report = BuildReport(skipped=list(survey.skipped), exclude=list(survey.exclude))
        self._retention = Retention(writer, survey.digest_of)
        self._names = updates.match(rows, self._nameable_ids(), survey.prefix) if rows else {}
        self._given, self._rows = rows, {id: rows[names[0]] for id, names in self._names.items()}

    def run(self, specs: Mapping[str, Spec], runner: Runner) -> BuildReport:
        """Apply every change, and leave the index with the descriptors `specs`."""
        writer, survey, report = self._writer, self._survey, self._report
        writer.set_folder(survey.prefix, survey.root, survey.exclude)
        self._follow_files()
        writer.set_specs(specs)
        self._update_metadata()
        writer.commit()

        lacking = lacking_by_id(writer)
        report.updated += fill_from_copies(writer, [id for id in lacking if survey.owners.get(id, "") is None])
        needs = {id: names for id, names in lacking.items() if id in survey.found}
        needs |= dict.fromkeys(survey.changes.fresh, computed(writer.row_format))
        report.unchanged = len(survey.found) + survey.added_as_they_are
        report.unchanged -= len(needs.keys() | survey.changes.renamed.keys() | survey.respelled.keys())
        self._read_facts([id for id in writer.lacking_facts() if id in survey.found and id not in needs])
        self._describe(needs, runner)
        self._hold_unused_rows()

        report.total, report.missing = writer.header.total, missing_by_descriptor(writer)
        report.restored = len(self._retention.restored)
        report.skipped.sort()
        return report

    def _nameable_ids(self) -> set[str]:
        """Return the ids that the build's metadata may name. With a prefix, only those that start with it."""
        survey = self._survey
        start = f"{survey.prefix}/" if survey.prefix else ""
        others = {id for id in survey.owners if id.startswith(start)} - survey.taken
        return survey.found.keys() | (survey.indexed.keys() - survey.respelled.values()) | survey.unreadable | others

    def _follow_files(self) -> None:
        """Apply the changes that need no decoding."""
        writer, survey, changes = self._writer, self._survey, self._survey.changes
        writer.rename({old: (new, survey.known[new]) for new, old in survey.respelled.items()})
        for id in changes.touched:
            writer.set_file(id, self._file(id, survey.known[id].digest))
        for new, old in list(changes.renamed.items()):
            # A file that comes back just as a copy of it is deleted only looks like a rename.
            is_plain = new not in survey.known and old not in survey.found
            if is_plain and self._retention.awaits(new, survey.known[old].digest, old):
                changes.fresh.append(new)
                changes.gone.append(changes.renamed.pop(new))
        sources = set(changes.renamed.values())
        overwritten = [id for id in changes.renamed if id in survey.known and id not in sources]
        kept = self._retention.keep(changes.gone + overwritten)
        writer.rename({old: (new, self._file(new, survey.known[old].digest)) for new, old in changes.renamed.items()})
        for id in changes.gone:
            writer.delete(id)
        self._retention.follow({(old, survey.known[old].digest): new for new, old in changes.renamed.items()})
        self._retention.give_to_copies(kept, set(changes.fresh))
        self._report.renamed = len(changes.renamed.keys() | survey.respelled.keys())
        self._report.removed, self._report.retained = len(changes.gone), len(kept)

    def _update_metadata(self) -> None:
        for id, row in self._rows.items():
            if self._writer.has(id) and metadata.update(self._writer, self._writer.get(id), row):
                self._report.metadata_changed += 1

    def _read_facts(self, ids: list[str]) -> None:
        """Give `taken`, `camera` and `bytes` to images from before format 2. Only their files' headers are read."""
        checkpoints = Checkpoints(self._writer)
        for id in sorted(ids):
            if os.access(path := self._path(id), os.R_OK):
                with suppress(DamagedIndexError):  # it is for `verify` to report
                    entry = self._writer.get(id)
                    facts = facts_of(read_capture(path), self._survey.found[id].size)
                    self._writer.set_metadata(entry.with_metadata(entry.own_metadata, facts))
                checkpoints.commit_if_due()

    def _describe(self, needs: Mapping[str, tuple[str, ...]], runner: Runner) -> None:
        found = self._survey.found
        jobs = [Job(id, self._path(id), found[id].size, needs[id]) for id in sorted(needs)]
        with closing(runner.describe(self._writer, jobs)) as results:
            for job, result in results:
                if isinstance(result, CbirError):
                    self._skip(job.id, str(result))
                else:
                    self._store(job, result)

    def _store(self, job: Job, done: Done) -> None:
        assert done.digest  # it came from a file
        writer, id = self._writer, job.id
        entry = done.as_entry(id, self._file(id, done.digest), {})
        earlier = writer.get(id) if writer.has(id) else None
        if earlier is None:
            entry = self._retention.receive(entry)
            self._report.added += 1
        elif earlier.origin.digest == done.digest:
            entry = with_other_columns(writer.row_format, entry.with_metadata(earlier.own_metadata), earlier)
        elif job.names == computed(writer.row_format):
            entry = self._retention.replace(earlier, entry)
        else:
            self._skip(id, "it changed during the build")
            return
        self._report.updated += earlier is not None
        writer.put(metadata.merged(entry, self._rows[id]) if id in self._rows else entry)

    def _hold_unused_rows(self) -> None:
        """Report the rows that reached no image, and retain those of files that couldn't be read."""
        survey, used = self._survey, set()
        for id, names in self._names.items():
            if self._writer.has(id):
                used.update(names)
            elif id in survey.found or id in survey.unreadable:
                self._retention.keep_waiting(id, self._rows[id])
        self._report.unmatched_metadata = [name for name in self._given if name not in used]

    def _path(self, id: str) -> str:
        return f"{self._survey.root}/{self._survey.found[id].path}"

    def _file(self, id: str, digest: bytes) -> File:
        found = self._survey.found[id]
        return File(self._survey.prefix, os.fsencode(found.path), found.size, found.stamp, digest)

    def _skip(self, id: str, reason: str) -> None:
        if id in self._rows and not self._writer.has(id):
            reason += " (its metadata is kept until it can be read)"
        self._report.skipped.append(Skipped(path_id("", self._survey.found[id].path), reason))
