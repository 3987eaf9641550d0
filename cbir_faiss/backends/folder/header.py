"""Everything about a commit of an index but its images. One row of the catalog holds it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from pydantic import Field

from cbir_faiss.backends.header import Header, Stored, fresh_name
from cbir_faiss.models import Model, Name


class Folder(Model):
    """Where an indexed folder was last seen. If it or the index is moved, one of the two paths may still hold."""

    absolute: str
    relative: str
    """From the index's own folder."""
    exclude: list[str] = []
    """The globs that builds pass over. Like the paths, they are stored through `encode_path`."""

    @classmethod
    def at(cls, place: Path, index: Path, exclude: list[str]) -> Self:
        """Return the paths that lead to `place`, for an index that lies at `index`."""
        relative = place
        with suppress(ValueError):  # it is on another Windows drive
            relative = Path(os.path.relpath(place, index))
        return cls(absolute=encode_path(place.as_posix()), relative=encode_path(relative.as_posix()), exclude=exclude)


class AnnHeader(Stored):
    """The current FAISS indexes."""

    name: Name
    covered: int
    """They hold the slots below this."""
    trained_at: int
    """How many slots there were at training."""
    groups: list[tuple[str, ...]] = Field(alias="parts")
    """The descriptors in each file."""
    cosines: bool = False
    """Files of earlier releases lack the cosine terms of `ann.rescaling`, until maintenance retrains them."""


class FolderHeader(Header):
    """The header of an index in a folder."""

    folders: dict[str, Folder] = {}
    """By id prefix."""
    generation: Name = Field(default_factory=fresh_name)
    """Names the rows file. Within a generation, a slot's row is written once, and the slot is never reused."""
    slots: int = 0
    """How many rows of that file count, with those of removed images."""
    ann: AnnHeader | None = Field(None, alias="derived")
    dropped: int = 0
    """How many removed images' rows compaction has dropped, in all. See `numbering`."""
    preparing: Name | None = None
    """Names the files that maintenance is making for a later commit."""
    edits: int = 0
    """How often metadata was changed in place, which is the only way that a slot's record changes."""
    commit: str = ""
    """A random name, which makes each commit's header unlike any other."""
    ancestors: list[str] = []
    """The last few commits before this one, which tell a later commit from a restored copy's."""

    def places(self, prefix: str, index: Path) -> list[Path]:
        """Return where the prefix's folder may be, for an index that now lies at `index`."""
        folder = self.folders.get(prefix)
        paths = [folder.relative, folder.absolute] if folder else []
        return [Path(os.path.normpath(index / decode_path(path))) for path in paths]

    def excluded(self, prefix: str) -> list[str]:
        """Return the globs that builds of the prefix's folder pass over."""
        return [decode_path(glob) for glob in self.folders[prefix].exclude] if prefix in self.folders else []

    @property
    def rows_file(self) -> str:
        return f"{self.generation}.rows"


def encode_path(path: str) -> str:
    """Percent-encode a path, which need not be valid text."""
    return quote(os.fsencode(path))


def decode_path(text: str) -> str:
    """Undo `encode_path`."""
    return os.fsdecode(unquote_to_bytes(text))
