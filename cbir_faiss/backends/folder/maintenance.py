"""What follows a change: reclaiming space, and keeping the FAISS indexes current."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.ann.groups import choose_groups
from cbir_faiss.backends.folder.ann_files import AnnFiles
from cbir_faiss.backends.folder.cache import SnapshotCache
from cbir_faiss.backends.folder.files import sync_folder
from cbir_faiss.backends.folder.header import AnnHeader
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.vectors.arrays import Rows

MOST_REMOVED = 0.25  # of all slots
FEWEST_INDEXED = 512  # below this, a scan is as fast as FAISS
LONGEST_TAIL = 64  # slots that FAISS lacks and every search scans; or a thousandth of all
RETRAIN_GROWTH = 1.25


def tidy(writer: Writer, latest: Callable[[], SnapshotCache]) -> None:
    """Each step is due only after changes in proportion to the index, so a change's mean cost is flat.

    All of it is one commit: searches keep the old FAISS indexes until the new ones are ready.
    """
    header = writer.header
    compacts = header.slots - header.total > MOST_REMOVED * header.slots
    if compacts:
        writer.rewrite(writer.row_format)
    unindexed = header.slots - (header.ann.covered if header.ann else 0)
    if header.total >= FEWEST_INDEXED and unindexed > max(LONGEST_TAIL, header.slots // 1000):
        if compacts:
            shape = header.slots, writer.row_format.width
            rows = np.asarray(np.memmap(writer.folder / header.rows_file, np.uint16, "r", shape=shape))
            _index(writer, rows, np.ones(header.slots, bool), None)
        else:
            cache = latest()
            _index(writer, cache.rows, cache.live, cache.ann)
    writer.commit()


def _index(writer: Writer, rows: Rows, live: NDArray[np.bool_], earlier: AnnFiles | None) -> None:
    header = writer.header
    # New slots are the only way for content to drift, so retraining by their number covers drift too.
    if earlier and header.slots <= RETRAIN_GROWTH * earlier.header.trained_at:
        ann = earlier.header.model_copy(update={"name": fresh_name(), "covered": header.slots})
    else:
        groups, earlier = choose_groups(writer.row_format, header.total), None
        ann = AnnHeader(name=fresh_name(), covered=header.slots, trained_at=header.slots, groups=groups)
    indexes = AnnFiles(writer.folder, ann, writer.row_format, rows, live)
    if earlier:
        indexes.extend(earlier)
    indexes.repair()  # which makes whatever is still absent
    sync_folder(writer.folder)
    header.ann = ann
