"""Keeping what the user gave for a picture that leaves the index, and giving it back when the picture returns.

Metadata and supplied vectors can't be computed again, so a build never discards them. Vectors describe a
picture, and go to any file that holds it. Metadata may belong to one file among identical ones, so it goes
back to its own id where it can, and otherwise to one new file and one existing copy at most.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from cbir_faiss.backends.folder.entry import Entry, File, digest
from cbir_faiss.backends.folder.retained import Retained, RetainedTable
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import DamagedIndexError
from cbir_faiss.ingest.likeness import COPY_WEIGHTS, appearance, resembles
from cbir_faiss.ingest.metadata import merged
from cbir_faiss.models import Metadata
from cbir_faiss.text import spellings
from cbir_faiss.vectors.rows import RowFormat

MOST_COPIES = 20  # of one picture, that are considered as heirs
NO_PICTURE = b""  # the digest of metadata that waits for a file that couldn't be read


class Retention:
    """The rules for one build. `restored` collects the ids that it gave something back to."""

    def __init__(self, writer: Writer, found: Callable[[str], bytes | None] = lambda id: None) -> None:
        """`found` returns the digest of the file that the build found under an id, or None if there is none."""
        self.restored: set[str] = set()
        self._writer, self._found = writer, found
        self._table = RetainedTable(writer.connection, writer.folder)
        self._is_empty = self._table.is_empty()
        self._edited: set[bytes] = set()

    @property
    def _format(self) -> RowFormat:
        return self._writer.row_format

    # Pictures that leave

    def keep(self, ids: Sequence[str]) -> list[Retained]:
        """Retain what the user gave for images that are about to be removed, and return it."""
        kept = []
        for id in ids:
            with suppress(DamagedIndexError):  # a damaged entry has nothing that can be trusted
                kept.append(self._keep(self._writer.get(id)))
        return [retained for retained in kept if retained]

    def keep_waiting(self, id: str, row: Metadata) -> None:
        """Retain the metadata that was given for a file that can't be read yet."""
        self._put(Retained(id, NO_PICTURE, self._take_waiting(id) | row, {}))

    def follow(self, new_ids: Mapping[tuple[str, bytes], str]) -> None:
        """Note that images were renamed. `new_ids` is by old id and digest."""
        if new_ids:
            self._table.rename_heirs(new_ids)

    def give_to_copies(self, kept: Sequence[Retained], edited: Collection[str]) -> None:
        """Pass what removed images had to identical files that are still indexed, unless they say otherwise."""
        copies: dict[bytes, list[str]] = {retained.digest: [] for retained in kept}
        for id, content_digest in self._writer.digests() if kept else ():
            if content_digest in copies and id not in edited:
                copies[content_digest].append(id)
        for retained in kept:
            ids = copies[retained.digest]
            nearest = sorted(ids[:MOST_COPIES], key=lambda id: -_shared_ending(id, retained.id))
            for entry in map(self._writer.get, nearest):
                if self._inherit(entry, retained):
                    ids.remove(entry.record.id)
                    break

    def _keep(self, entry: Entry) -> Retained | None:
        specs, id = self._format.specs, entry.record.id
        held = [name for name in specs if name not in entry.gaps]
        if not entry.own_metadata and not any(specs[name].supplied for name in held):
            if not self._is_empty:
                self._table.delete(id, _digest(entry))  # an older one must not undo the user's clearing
            return None
        names = [name for name in held if specs[name].supplied or name in COPY_WEIGHTS]
        vectors = {name: self._format.columns[name].of(entry.row).tobytes() for name in names}
        retained = Retained(id, _digest(entry), entry.own_metadata, vectors, appearance(self._format, entry))
        self._put(retained)
        return retained

    def _put(self, retained: Retained) -> None:
        self._table.put(retained)
        self._is_empty = False

    def _inherit(self, copy: Entry, retained: Retained) -> bool:
        """Give a copy what it lacks. One with another value for any key is another item, and takes only vectors."""
        own = copy.own_metadata
        agrees = all(own.get(key, value) == value for key, value in retained.metadata.items())
        heir = self._with_vectors(copy.with_metadata(retained.metadata | own) if agrees else copy, [retained])
        if heir.gaps != copy.gaps:
            self._writer.put(heir)
        elif heir.own_metadata != own:
            self._writer.set_metadata(heir)
            self.restored.add(copy.record.id)
        if agrees:
            self._table.set_heir(retained, copy.record.id, claimed=False)
        return agrees

    # Pictures that arrive

    def awaits(self, id: str, content_digest: bytes, source: str) -> bool:
        """Tell whether `id` has retained metadata of its own for these bytes, which `source` didn't inherit."""
        own = [] if self._is_empty else self._table.with_id(id)
        return any(each.digest == content_digest and each.heir != source and each.metadata for each in own)

    def replace(self, earlier: Entry, entry: Entry) -> Entry:
        """Return the entry of a file whose bytes have changed. It was edited, unless a vanished picture is back."""
        id, own = entry.record.id, self._table.with_id(entry.record.id)
        is_back = any(each.digest == _digest(entry) and each.heir != id for each in own)
        never_had_metadata = not earlier.own_metadata and all(each.heir != id for each in own)
        if not (is_back or never_had_metadata):
            return self.edit(earlier, entry)
        self._keep(earlier)
        return self.receive(entry)

    def edit(self, earlier: Entry, entry: Entry) -> Entry:
        """Return the entry of an edited image, with the id's metadata, and with any vectors for the new picture."""
        id = entry.record.id
        if kept := self._keep(earlier):
            self._table.set_heir(kept, id, claimed=False)
            self._edited.add(kept.digest)
        same = self._same_picture(entry)
        for retained in same:
            if (retained.id, retained.digest, retained.heir) == (id, _digest(entry), id):  # an edit was undone
                self._table.delete(id, retained.digest)
        return self._with_vectors(entry.with_metadata(earlier.own_metadata), same)

    def receive(self, entry: Entry) -> Entry:
        """Return the entry of a file that is new to the index, with whatever was retained for it."""
        if self._is_empty:
            return entry
        id, same = entry.record.id, self._same_picture(entry)
        metadata: Metadata = {}
        if own := self._own(entry):
            metadata = self._claim(own, id)
            if own.digest == _digest(entry) or own in same:  # otherwise its vectors stay, for the picture as it was
                same.insert(0, own)
                self._table.delete(own.id, own.digest)
        elif others := [retained for retained in same if self._is_free(retained)]:
            other = max(others, key=lambda retained: (retained.heir is None, _shared_ending(id, retained.id)))
            metadata = self._claim(other, id)
        if metadata:
            self.restored.add(id)
        return self._with_vectors(merged(entry.with_metadata(metadata), self._take_waiting(id)), same)

    def _same_picture(self, entry: Entry) -> list[Retained]:
        return self._table.with_digest(_digest(entry)) or self._table.with_appearance(appearance(self._format, entry))

    def _own(self, entry: Entry) -> Retained | None:
        """Return what the id had for this picture. Another picture that takes a vanished one's name gets nothing."""
        own = [
            each
            for id in spellings(entry.record.id)
            for each in self._table.with_id(id)
            if each.metadata or each.digest == _digest(entry)
        ]
        # The latest comes first, so a picture that was saved again prevails over its earlier versions.
        return next(
            (each for each in own if each.digest == _digest(entry) or resembles(self._format, entry, each)), None
        )

    def _is_free(self, retained: Retained) -> bool:
        """Tell whether a file with another id may take the metadata."""
        if retained.claimed or not retained.metadata:
            return False
        if self._writer.has(retained.id):
            # The id has another picture now. If this one is still in the index, it is a placeholder or a backup.
            return retained.digest not in self._edited and retained.digest not in self._indexed_digests
        return self._found(retained.id) != retained.digest

    @cached_property
    def _indexed_digests(self) -> set[bytes]:
        return {content_digest for _, content_digest in self._writer.digests()}

    def _claim(self, retained: Retained, id: str) -> Metadata:
        """Hand the metadata to `id`, as the user left it under the last id that the picture has had and lost."""
        self._table.set_heir(retained, id, claimed=True)
        if not retained.heir or self._found(retained.heir) == retained.digest:
            return retained.metadata
        for later in self._table.with_id(retained.heir):
            if later.digest == retained.digest and later.number > retained.number:
                return self._claim(later, id)
        if self._writer.has(retained.heir):
            heir = self._writer.get(retained.heir)
            if _digest(heir) == retained.digest and self._has_moved(heir):
                return heir.own_metadata
        return retained.metadata

    def _has_moved(self, entry: Entry) -> bool:
        """Tell whether an image's file is gone, though its own folder hasn't been built since."""
        file, writer = entry.origin, self._writer
        return isinstance(file, File) and not any(
            os.path.lexists(place / os.fsdecode(file.path))
            for place in writer.header.places(file.prefix, writer.folder)
        )

    def _take_waiting(self, id: str) -> Metadata:
        for retained in self._table.with_id(id):
            if retained.digest == NO_PICTURE:
                self._table.delete(id, NO_PICTURE)
                return retained.metadata
        return {}

    def _with_vectors(self, entry: Entry, sources: Sequence[Retained]) -> Entry:
        """Return the entry with each supplied vector that it lacks, from the first source that has it."""
        specs = self._format.specs
        for retained in sources:
            for name in entry.gaps.intersection(retained.vectors):
                if specs[name].supplied:
                    self._format.columns[name].of(entry.row)[:] = np.frombuffer(retained.vectors[name], np.uint16)
                    entry = entry._replace(gaps=entry.gaps - {name})
                    self.restored.add(entry.record.id)
        return entry


def _digest(entry: Entry) -> bytes:
    """Return the digest of the image's file, or of its row if it came as pixels."""
    return entry.origin.digest or digest(entry.row.data)


def _shared_ending(one: str, other: str) -> int:
    """Count the characters that two ids end in alike. Among identical files, this tells which is which."""
    pairs = enumerate(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))
