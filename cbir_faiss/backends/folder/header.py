"""Everything about a committed index but its images. One row of the catalog holds it."""

import os
from pathlib import Path
from urllib.parse import unquote_to_bytes

from pydantic import Field

from cbir_faiss.backends.header import Header, Stored, fresh_name
from cbir_faiss.models import Model, Name


class Folder(Model):
    """Where a folder of photos was last seen. One path or the other survives a move."""

    absolute: str
    relative: str
    """From the index. Both are percent-encoded, as a path need not be valid text."""


class AnnHeader(Stored):
    """The current FAISS indexes."""

    name: Name
    covered: int
    """They hold the slots below this."""
    trained_at: int
    """How many slots there were at training."""
    groups: list[tuple[str, ...]] = Field(alias="parts")
    """The descriptors in each file."""


class FolderHeader(Header):
    folders: dict[str, Folder] = {}
    """By id prefix."""
    generation: Name = Field(default_factory=fresh_name)
    """Names the rows file. Within a generation, a slot is written once and never reused."""
    slots: int = 0
    ann: AnnHeader | None = Field(None, alias="derived")
    commit: str = ""

    def places(self, prefix: str, index: Path) -> list[Path]:
        """Return where the prefix's folder may be, for an index that now lies at `index`."""
        folder = self.folders.get(prefix)
        quoted = [folder.relative, folder.absolute] if folder else []
        return [Path(os.path.normpath(index / os.fsdecode(unquote_to_bytes(path)))) for path in quoted]

    @property
    def rows_file(self) -> str:
        return f"{self.generation}.rows"
