"""What a build did."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Skipped(NamedTuple):
    """An image that was not indexed."""

    path: str
    """Its path below the folder, its location in the manifest, or the id given to `add_many`."""
    reason: str


@dataclass
class BuildReport:
    """What a build from a folder or a manifest did. The numbers count images."""

    total: int = 0
    """All that the index now holds, from every source."""
    added: int = 0
    updated: int = 0
    """Decoded again, because the file was edited or a descriptor was added."""
    renamed: int = 0
    removed: int = 0
    unchanged: int = 0
    metadata_changed: int = 0
    """Given new metadata without being decoded."""
    retained: int = 0
    """Removed, but with their metadata or supplied vectors kept in case they come back."""
    restored: int = 0
    """Given back the metadata or vectors that were kept for the same picture."""
    skipped: list[Skipped] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    """How many picture files were found with each extension that isn't read, such as ".jxl"."""
    exclude: list[str] = field(default_factory=list)
    """The globs that were passed over, including those remembered from earlier builds."""
    missing: dict[str, list[str]] = field(default_factory=dict)
    """For each computed descriptor that some images lack, their ids."""
    unmatched_metadata: list[str] = field(default_factory=list)
    """The ids of the metadata's rows that name no image in the index."""

    def as_dict(self) -> dict[str, object]:
        """Return the report as plain data, for JSON."""
        return vars(self) | {"skipped": [each._asdict() for each in self.skipped]}
