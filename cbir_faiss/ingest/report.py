"""What a build did."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Skipped(NamedTuple):
    path: str
    reason: str


@dataclass
class BuildReport:
    total: int = 0
    """Images in the index, from every source."""
    added: int = 0
    updated: int = 0
    """Decoded again, because the file was edited or a descriptor was added."""
    renamed: int = 0
    removed: int = 0
    unchanged: int = 0
    metadata_changed: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    unmatched_metadata: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, object]:
        return vars(self) | {"skipped": [each._asdict() for each in self.skipped]}
