"""Compaction and new FAISS files: prepared beside the writers, and then swapped in by one short commit.

A round has three steps, and only the first and the last hold the write lock.

1. It commits a fresh name as the header's `preparing`, so that writers leave files of that name alone.
2. It makes the files from a snapshot.
3. If the header still has that name, it copies the rows that were added meanwhile, and commits the new files.

A round that is killed leaves only files, which the next round's first commit sweeps away.
"""

import logging
import os
import shutil
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Protocol, TypeGuard

import numpy as np

from cbir_faiss.ann.groups import choose_groups
from cbir_faiss.backends.folder.ann_files import AnnFiles
from cbir_faiss.backends.folder.cache import SnapshotCache
from cbir_faiss.backends.folder.catalog import DISK_ERRORS
from cbir_faiss.backends.folder.files import sync, sync_folder
from cbir_faiss.backends.folder.header import AnnHeader, FolderHeader
from cbir_faiss.backends.folder.lock import write_limits
from cbir_faiss.backends.folder.mapped_rows import MappedRows
from cbir_faiss.backends.folder.numbering import Numbering
from cbir_faiss.backends.folder.snapshot import FolderSnapshot
from cbir_faiss.backends.folder.transaction import Transaction, create_rows_file
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.errors import IndexBusyError, StorageError
from cbir_faiss.vectors.arrays import Mask, Rows, Slots, batches
from cbir_faiss.vectors.rows import RowFormat

# Each step is due only after changes in proportion to the index's size, so the mean cost of a change is flat.
MOST_REMOVED = 0.25  # of all slots
RETRAIN_GROWTH = 1.25
SPARE_ROOM = 1.25  # times the new rows file, for its FAISS files
FEWEST_INDEXED = 512  # images; below this, a scan is as fast as FAISS
LONGEST_TAIL = 64  # slots that FAISS lacks and every search scans; or a thousandth of all
FEWEST_INDEXED_KEYPOINTS = 48  # matching an unindexed image costs far more than measuring its distance

ROUNDS = 3  # at most, as other writers may keep making more work
SHORTEST_PATIENCE = 2.0  # seconds to wait for the write lock
COPY_BYTES = 2**24  # at a time, and synced, so that a writer's own sync never queues behind gigabytes

log = logging.getLogger(__name__)


class Maintained(Protocol):
    """What maintenance needs of a `Store`."""

    def snapshot(self) -> AbstractContextManager[FolderSnapshot]: ...

    def transaction(self) -> AbstractContextManager[Transaction]: ...


def is_due(header: FolderHeader, row_format: RowFormat, folder: Path) -> bool:
    """Tell whether there is any work, which includes clearing up after a round that was killed."""
    return (
        bool(header.preparing) or _needs_compaction(header, row_format, folder) or _needs_indexing(header, row_format)
    )


def _needs_compaction(header: FolderHeader, row_format: RowFormat, folder: Path) -> bool:
    """It waits for room, as filling the disk would make other writes fail."""
    wasteful = header.slots - header.total > MOST_REMOVED * header.slots
    return wasteful and shutil.disk_usage(folder).free > SPARE_ROOM * header.total * row_format.width * 2


def _needs_indexing(header: FolderHeader, row_format: RowFormat, *, afresh: bool = False) -> bool:
    fewest, tail = FEWEST_INDEXED, max(LONGEST_TAIL, header.slots // 1000)
    if any(column.index_kind == "keypoints" for column in row_format.columns.values()):
        fewest, tail = min(fewest, FEWEST_INDEXED_KEYPOINTS), tail // 2
    unindexed = header.total if afresh else header.slots - (header.ann.covered if _is_current(header.ann) else 0)
    return header.total >= max(fewest, 1) and unindexed > tail


def _is_current(ann: AnnHeader | None) -> TypeGuard[AnnHeader]:
    return bool(ann and ann.cosines)


def maintain(store: Maintained, path: Path) -> None:
    """Do what is due. The caller holds the maintenance lock. After a failure, the next write tries again."""
    try:
        for _ in range(ROUNDS):
            if not _run_round(store):
                break
    except IndexBusyError as error:  # the writer that is in the way will do it
        log.info("Maintenance of %s was put off: %s", path, error)
    except (*DISK_ERRORS, StorageError) as error:
        log.warning("Maintenance of %s was put off: %s", path, error)


def _run_round(store: Maintained) -> bool:
    """Return whether another round is due."""
    name, started = fresh_name(), time.monotonic()
    with write_limits(started + SHORTEST_PATIENCE), store.transaction() as transaction:
        transaction.header.preparing = name
    preparation = Preparation(_latest(store), name)
    try:
        preparation.prepare()
        preparation.catch_up(_latest(store))
        # The more work there is to lose, the longer it waits for its turn.
        now = time.monotonic()
        with write_limits(now + max(SHORTEST_PATIENCE, now - started)), store.transaction() as transaction:
            preparation.catch_up(_latest(store))
            preparation.apply(transaction)
    except BaseException:
        if not transaction.commit_in_doubt:
            preparation.discard(_latest(store))
        raise
    # The old files are still mapped here, so it is this thread that waits while the system frees them, and no search.
    latest = _latest(store)
    return is_due(latest.header, latest.row_format, latest.folder)


def _latest(store: Maintained) -> SnapshotCache:
    with store.snapshot() as snapshot:  # its rows stay mapped, with no transaction to hold up checkpoints
        return snapshot.cache


class Preparation:
    """The files of one round, made from the commit `base`."""

    def __init__(self, base: SnapshotCache, name: str) -> None:
        self._base, self._name = base, name
        self._rows_path = base.folder / f"{name}.rows"
        self._numbering: Numbering | None = None
        """Of the new rows file, if there is one."""
        self._ann: AnnHeader | None = None
        self._slots_seen, self._bytes_written = base.header.slots, 0

    def prepare(self) -> None:
        """Make the files. This is the long step."""
        base, header = self._base, self._base.header
        self._check(base)
        if _needs_compaction(header, base.row_format, base.folder):
            self._compact()
            if _needs_indexing(header, base.row_format, afresh=True):
                rows = MappedRows(self._rows_path, header.total, base.row_format.width).rows
                self._index(rows, np.ones(len(rows), bool), None)
        elif _needs_indexing(header, base.row_format):
            self._index(base.rows, base.live, base.ann if _is_current(header.ann) else None)
        sync_folder(base.folder)

    def catch_up(self, latest: SnapshotCache) -> None:
        """Copy the rows that writers have added since the last look."""
        self._check(latest)
        if self._numbering:
            self._copy(latest.rows, np.arange(self._slots_seen, latest.header.slots))
        self._slots_seen = latest.header.slots

    def apply(self, transaction: Transaction) -> None:
        """Name the files in the header. The caller has held the write lock since the last `catch_up`."""
        header = transaction.header
        if (header.preparing, header.slots) != (self._name, self._slots_seen):
            raise self._superseded()
        if self._numbering:
            transaction.switch_rows(self._name, self._numbering)
        header.ann, header.preparing = self._ann or header.ann, None

    def discard(self, latest: SnapshotCache) -> None:
        """Free the files' space, unless they were committed after all."""
        if self._name not in (latest.header.generation, latest.header.ann and latest.header.ann.name):
            for path in latest.folder.glob(f"{self._name}*"):
                with suppress(OSError):
                    path.unlink()

    def _check(self, cache: SnapshotCache) -> None:
        """A commit that still has our name descends from our own, even if a copy was restored meanwhile."""
        if cache.header.preparing != self._name or cache.origin != self._base.origin:
            raise self._superseded()

    def _superseded(self) -> IndexBusyError:
        return IndexBusyError("the index was replaced or rewritten meanwhile.")

    def _compact(self) -> None:
        base, slots = self._base, self._base.live.nonzero()[0]
        create_rows_file(self._rows_path).close()
        self._copy(base.rows, slots)
        dropped = base.numbering.dropped + base.header.slots - len(slots)
        self._numbering = Numbering(base.numbering.serials(slots), dropped)

    def _copy(self, rows: Rows, slots: Slots) -> None:
        with self._rows_path.open("r+b") as file:
            if file.seek(0, os.SEEK_END) != self._bytes_written:
                raise self._superseded()
            for some in batches(slots, max(COPY_BYTES // (2 * rows.shape[1]), 1)):
                self._bytes_written += file.write(rows[some].data)
                sync(file)

    def _index(self, rows: Rows, live: Mask, earlier: AnnFiles | None) -> None:
        base = self._base
        # New slots are the only way for content to drift, so retraining by their number covers drift too.
        if earlier and len(rows) <= RETRAIN_GROWTH * earlier.header.trained_at:
            self._ann = earlier.header.model_copy(update={"name": self._name, "covered": len(rows)})
        else:
            groups, earlier = choose_groups(base.row_format, base.header.total), None
            self._ann = AnnHeader(name=self._name, covered=len(rows), trained_at=len(rows), groups=groups, cosines=True)
        files = AnnFiles(base.folder, self._ann, base.row_format, rows, live)
        if earlier:
            files.extend(earlier)
        files.repair()  # which trains whatever is still absent
