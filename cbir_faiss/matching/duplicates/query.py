"""`duplicates`: verified copies within an index or in a folder beside it, or look-alikes by a ranking."""

from pathlib import Path

from pydantic import Field

from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError
from cbir_faiss.matching.duplicates.files import indexed_files, one_name_each, outside_files
from cbir_faiss.matching.duplicates.report import Duplicates
from cbir_faiss.models import Filter, OnProgress, Ranking, Text, Weights

THRESHOLD = 0.06  # by the copies preset. From here, different pictures on one plain backdrop start to pair.
NOT_VERIFIED = "These look alike, but are not verified copies: look at them before you delete any."


class DuplicatesQuery(Filter):
    """What to compare. With a threshold, a preset or weights, the groups are look-alikes."""

    folder: Path | None = Field(None, description="Compare this folder's files with the index.")
    threshold: float | None = Field(None, ge=0, description="The largest distance between look-alikes.")
    preset: Text | None = Field(None, description="The ranking for look-alikes. The default is `copies`.")
    weights: Weights | None = Field(None, description="Replaces the preset's weights.")


def find_duplicates(snapshot: Snapshot, query: DuplicatesQuery, progress: OnProgress | None = None) -> Duplicates:
    """Return the groups that `query` asks for. Raises InputError if its options clash or don't suit the index."""
    progress = progress or (lambda done, total: None)
    if query.threshold is None and query.preset is None and query.weights is None:
        return _verified(snapshot, query, progress)
    if query.folder is not None:
        raise InputError("a folder is compared by its pixels, so it takes no threshold, preset or weights.")
    from cbir_faiss.matching.duplicates.look_alikes import look_alikes  # it imports FAISS

    preset = "copies" if query.preset is None and query.weights is None else query.preset
    ranking = Ranking.model_validate({"preset": preset, "weights": query.weights, "where": query.where})
    groups = look_alikes(snapshot, ranking, THRESHOLD if query.threshold is None else query.threshold, progress)
    return Duplicates(groups, verified=False, notes=[NOT_VERIFIED])


def _verified(snapshot: Snapshot, query: DuplicatesQuery, progress: OnProgress) -> Duplicates:
    from cbir_faiss.matching.duplicates.copies import Copies  # it imports OpenCV and FAISS

    left_out: dict[str, str] = {}
    selection = snapshot.select(query.where)
    outside = [] if query.folder is None else outside_files(query.folder, left_out)
    files = one_name_each([*indexed_files(snapshot, selection.slots), *outside], left_out)
    copies = Copies(files, left_out, progress)
    groups = copies.within() if query.folder is None else copies.of_indexed()
    grouped = {member.id for group in groups for member in group if member.outside}
    new = [file.id for file in outside if file.id not in grouped and file.id not in left_out]
    notes = list(selection.notes)
    if any(member.path is None for group in groups for member in group):
        notes.append("Images that have no file were compared by the index's small copies, which can hide fine print.")
    return Duplicates(groups, True, dict(sorted(left_out.items())), None if query.folder is None else new, notes)
