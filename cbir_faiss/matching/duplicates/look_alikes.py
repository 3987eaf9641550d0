"""Groups of images that lie close together by a ranking, such as the frames of a burst. No pixels are compared."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from cbir_faiss.ann.neighbors import neighbor_pairs
from cbir_faiss.ann.projection import principal_axes, training_sample
from cbir_faiss.backends.interface import Snapshot
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.images.names import is_raw_name
from cbir_faiss.matching.duplicates.files import indexed_files, one_name_each
from cbir_faiss.matching.duplicates.report import LOOK_ALIKE, Member
from cbir_faiss.models import OnProgress, Ranking
from cbir_faiss.ranking.plan import make_plan
from cbir_faiss.ranking.weighting import Weighting
from cbir_faiss.vectors.arrays import Floats, Slots, batches

DIMENSIONS = 32
NEIGHBORS = 8
BATCH = 4096


def look_alikes(snapshot: Snapshot, ranking: Ranking, threshold: float, progress: OnProgress) -> list[list[Member]]:
    """Return groups whose images all lie within `threshold` of one member, each with its largest picture first."""
    plan = make_plan(snapshot, ranking)
    if plan.stages:
        raise InputError(f"the preset {quoted(ranking.preset)} has a shortlist, which duplicates can't use.")
    weighting = plan.weighting
    slots = snapshot.select(ranking.where, weighting.names).slots
    if len(slots) < 2:
        return []

    def within(center: int, others: Slots) -> list[int]:
        [row] = snapshot.read(np.array([center]))
        close: list[int] = others[weighting.mean(weighting.measure(snapshot, row, others)) <= threshold].tolist()
        return close

    pairs = slots[neighbor_pairs(_points(snapshot, weighting, slots), NEIGHBORS)]
    centers, starts = np.unique(pairs[:, 0], return_index=True)
    links: dict[int, set[int]] = defaultdict(set)
    for done, (center, near) in enumerate(zip(centers.tolist(), np.split(pairs[:, 1], starts[1:]), strict=True)):
        progress(done, len(centers))
        for other in within(center, near):
            links[center].add(other)
            links[other].add(center)
    progress(len(centers), len(centers))
    groups = (members for group in _gather(links, within) for members in _members(snapshot, np.array(group)))
    return sorted(groups, key=lambda members: min(member.id for member in members))


def _points(snapshot: Snapshot, weighting: Weighting, slots: Slots) -> Floats:
    mean, _, axes = principal_axes(weighting.points(snapshot.read(training_sample(slots))))
    basis = axes[:, -DIMENSIONS:]
    return np.concatenate([(weighting.points(snapshot.read(some)) - mean) @ basis for some in batches(slots, BATCH)])


def _gather(links: dict[int, set[int]], within: Callable[[int, Slots], list[int]]) -> Iterator[list[int]]:
    """Grow a group around each well-linked image. Following links alone would chain unlike images together."""
    taken: set[int] = set()
    for center in sorted(links, key=lambda slot: (-len(links[slot]), slot)):
        group, newest = [], [] if center in taken else [center]
        while newest:
            group += newest
            taken.update(newest)
            reached = set().union(*(links[slot] for slot in newest)) - taken
            newest = within(center, np.array(sorted(reached), np.int64))
        if len(group) > 1:
            yield group


def _members(snapshot: Snapshot, slots: Slots) -> Iterator[list[Member]]:
    """Yield the group, or two groups if it has both RAW files and others."""
    records = {record.id: record for record in snapshot.records(slots)}
    kinds: dict[bool, list[Member]] = defaultdict(list)
    for file in one_name_each(list(indexed_files(snapshot, slots)), {}):
        record = records[file.id]
        taken = record.metadata().get("taken")
        member = Member.of(file, LOOK_ALIKE, (record.width, record.height), taken if isinstance(taken, str) else None)
        kinds[is_raw_name(str(file.path))].append(member)
    for members in kinds.values():
        if len(members) > 1:
            yield sorted(members, key=lambda member: (-member.width * member.height, member.id))
