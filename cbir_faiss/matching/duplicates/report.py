"""What `duplicates` returns."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Self

from cbir_faiss.matching.duplicates.files import File

KEEP, IDENTICAL, LOOK_ALIKE = "keep", "identical", "look-alike"


@dataclass(frozen=True)
class Member:
    """One image of a group."""

    id: str
    """For a file outside the index, its path."""
    relation: str
    """`keep` for the first. For the others `identical`, `recompressed`, or a list such as `crop, smaller, turned`."""
    width: int
    height: int
    """In pixels, whatever the image's metadata says."""
    bytes: int | None
    """None, like `path`, for an image that has no file."""
    date: str | None
    """When it was taken if its EXIF data says, or else when the file was last changed, as ISO text."""
    path: str | None
    frees: int
    """The bytes that deleting it would free: none for the first, for a link, or for a look-alike."""
    outside: bool
    """Whether it lies in the compared folder, not in the index."""

    @classmethod
    def of(cls, file: File, relation: str, size: tuple[int, int], taken: str | None) -> Self:
        status = file.status
        changed = datetime.fromtimestamp(status.st_mtime).isoformat(timespec="seconds") if status else None
        is_spare = relation not in (KEEP, LOOK_ALIKE) and not file.is_link
        return cls(
            file.id,
            relation,
            *size,
            bytes=status.st_size if status else None,
            date=taken[:19] if taken else changed,
            path=str(file.path) if file.path else None,
            frees=status.st_size if status and is_spare and status.st_nlink <= 1 else 0,
            outside=file.is_outside,
        )


@dataclass(frozen=True)
class Duplicates:
    """Groups of copies. If they are `verified`, keeping only the first of each group loses no picture."""

    groups: list[list[Member]]
    verified: bool
    """False for look-alikes, whose pixels were not compared."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The images that were not compared, with the reason."""
    new: list[str] | None = None
    """If a folder was compared: its pictures that the index lacks, or has only in a worse copy."""
    notes: list[str] = field(default_factory=list)

    @property
    def frees(self) -> int:
        """The bytes that deleting all but the first of each group would free."""
        return sum(member.frees for group in self.groups for member in group)

    def ids(self) -> list[list[str]]:
        """Return each group's ids, the one to keep first."""
        return [[member.id for member in group] for group in self.groups]

    def summary(self) -> str:
        """Return the outcome in a sentence or two."""
        groups, spares = len(self.groups), sum(len(group) - 1 for group in self.groups)
        if self.new is not None:
            return f"The index already has {spares:,} of the folder's pictures, and lacks {len(self.new):,}."
        if not groups:
            return "No duplicates." if self.verified else "No look-alikes."
        counted = f"{groups:,} group{'s' * (groups != 1)}"
        if not self.verified:
            return f"{counted} of look-alikes, not verified."
        return f"{counted}. Keeping only the first of each would free {in_units(self.frees)}."

    def as_dict(self) -> dict[str, Any]:
        """Return the report as plain data, for JSON. `members` has the details of `groups`, in the same order."""
        return {
            "groups": self.ids(),
            "members": [[asdict(member) for member in group] for group in self.groups],
            "verified": self.verified,
            "frees": self.frees,
            "left_out": [{"id": id, "reason": reason} for id, reason in self.left_out.items()],
            "new": self.new,
            "notes": self.notes,
        }


def in_units(count: int) -> str:
    """Return a number of bytes as people read it, such as 1.5 MB."""
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{count} B"
