"""Everything about a committed index but its images. One row of the catalog holds it."""

import os
from pathlib import Path
from urllib.parse import unquote_to_bytes

from pydantic import Field

from cbir_faiss.models import Model, Name, Preset
from cbir_faiss.vectors.spec import Spec


def fresh_name() -> str:
    """Return a name that no other file or commit has had, so that nothing is ever overwritten."""
    return os.urandom(8).hex()


class Folder(Model):
    """Where a folder of photos was last seen. One path or the other survives a move."""

    absolute: str
    relative: str
    """From the index. Both are percent-encoded, as a path need not be valid text."""


class AnnRecord(Model):
    """The current FAISS indexes."""

    name: Name
    covered: int
    """They hold the slots below this."""
    trained_at: int
    """How many slots there were at training."""
    parts: list[tuple[str, ...]]
    """The descriptors in each file."""


class Header(Model):
    specs: dict[str, Spec]
    presets: dict[str, Preset] = {}
    folders: dict[str, Folder] = {}
    """By id prefix."""
    generation: Name = Field(default_factory=fresh_name)
    """Names the rows file. Within a generation, a slot is written once and never reused."""
    slots: int = 0
    total: int = 0
    missing: dict[str, int] = {}
    derived: AnnRecord | None = None
    commit: str = ""

    def places(self, prefix: str, index: Path) -> list[Path]:
        """Return where the prefix's folder may be, for an index that now lies at `index`."""
        folder = self.folders.get(prefix)
        quoted = [folder.relative, folder.absolute] if folder else []
        return [Path(os.path.normpath(index / os.fsdecode(unquote_to_bytes(path)))) for path in quoted]

    @property
    def rows_file(self) -> str:
        return f"{self.generation}.rows"
