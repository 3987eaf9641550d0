"""What a build finds in a folder, before it changes anything."""

import os
from collections.abc import Sequence
from pathlib import Path

from cbir_faiss.backends.folder.entry import File
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.images.names import extension, is_image_name
from cbir_faiss.images.walk import Exclusions, Listing
from cbir_faiss.ingest.changes import compare, read_digest, respellings
from cbir_faiss.ingest.ids import files_by_id, path_id
from cbir_faiss.ingest.report import Skipped
from cbir_faiss.text import composed


class Survey:
    """A folder's files, set against the index's entries for the folder's prefix."""

    def __init__(self, writer: Writer, root: Path, prefix: str, exclude: Sequence[str], listing: Listing) -> None:
        self.root, self.prefix, self.exclude = root, prefix, exclude
        self._writer = writer
        self.skipped = [
            Skipped(path_id("", path), reason)
            for path, reason in listing.unreadable.items()
            if is_image_name(path) or not (root / path).is_symlink()
        ]
        self.found = files_by_id(prefix, listing.files)
        """The files that this build may index, by id."""
        self.indexed = writer.files(prefix)
        """The files that the index has from this folder, by id."""
        self.owners = writer.owners(prefix)
        """The prefix of every other image, or None if it was added on its own."""
        self.taken: set[str] = set()
        """The other folders' ids that files here would have had."""
        self.added_as_they_are = 0
        """How many files hold the very image that was added under their id."""
        self._set_aside_taken_ids()
        self.unreadable = {path_id(prefix, path) for path in listing.unreadable if is_image_name(path)}
        """The ids of files that can't be looked at just now."""

        self.known = self._within_sight(listing)
        """The indexed files that this build can judge, under their ids as the folder now spells them."""
        self.respelled = respellings(self.found, self.known)
        self.known |= {new: self.known.pop(old) for new, old in self.respelled.items()}
        self.changes = compare(root, self.found, self.known)

    def check_same_folder(self) -> None:
        """Refuse a folder that would replace most of the index, as a wrong path or an unmounted drive would."""
        changes, exclusions = self.changes, Exclusions(self.root, self.exclude)
        excluded = sum(exclusions.covers(os.fsdecode(self.known[id].path)) for id in changes.gone)
        known, gone = len(self.known) - excluded, len(changes.gone) - excluded
        places = self._writer.header.places(self.prefix, self._writer.folder)
        if self.root in places:
            plausible = changes.recognized > 0 or 2 * gone <= known  # or every file may have been edited
        else:
            plausible = 2 * changes.recognized >= known
        if known and not plausible:
            raise InputError(
                f"{self.root} holds {changes.recognized} of the {known} images that the index has from "
                f"{places[-1]}, so nothing was changed. "
                "Use --prefix NAME to add it as another folder, or --force to replace them."
            )

    def digest_of(self, id: str) -> bytes | None:
        """Return the digest of the file that was found under an id, or None if there is none that can be read."""
        return read_digest(self.root, self.found[id]) if id in self.found else None

    def _set_aside_taken_ids(self) -> None:
        """Take out of `found` the files whose ids belong to images from elsewhere."""
        if not self.owners:
            return
        others = {composed(id): id for id in self.owners}
        for id in [id for id in self.found if id not in self.indexed and composed(id) in others]:
            file, other = self.found.pop(id), id if id in self.owners else others[composed(id)]
            if (owner := self.owners[other]) is not None:
                self.taken.add(other)
                reason = f"its id {quoted(id)} is taken by the folder with the prefix {quoted(owner)}"
            elif (added := self._writer.get(other).origin.digest) and added == read_digest(self.root, file):
                self.added_as_they_are += 1
                continue
            else:
                reason = f"its id {quoted(id)} is taken by an image that was added. Remove that one to index this file"
            self.skipped.append(Skipped(path_id("", file.path), reason))

    def _within_sight(self, listing: Listing) -> dict[str, File]:
        """Leave out the entries that must stay as they are: those that can't be looked at or read just now."""
        if not (listing.unreadable or listing.left_out):
            return dict(self.indexed)
        hidden = tuple(path_id(self.prefix, path) + "/" if path else "" for path in listing.unreadable)
        return {
            id: file
            for id, file in self.indexed.items()
            if not f"{id}/".startswith(hidden) and not (extension(id) in listing.left_out and self._is_there(file))
        }

    def _is_there(self, file: File) -> bool:
        path = os.fsdecode(file.path)
        return (self.root / path).exists() and not Exclusions(self.root, self.exclude).covers(path)
