"""What follows a change: reclaiming space, and keeping the FAISS indexes current."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cbir_faiss.features.layout import Rows
from cbir_faiss.search.parts import choose_parts
from cbir_faiss.store.derived import DerivedIndexes
from cbir_faiss.store.files import sync_folder
from cbir_faiss.store.snapshot import Snapshot
from cbir_faiss.store.state import Derived, fresh_name
from cbir_faiss.store.writer import Writer

MOST_REMOVED = 0.25  # of all slots
FEWEST_INDEXED = 512  # below this, a scan is as fast as a shortlist
LONGEST_TAIL = 64  # slots that FAISS lacks and every search scans; or a thousandth of all
RETRAIN_GROWTH = 1.25


def tidy(writer: Writer, latest: Callable[[], Snapshot]) -> None:
    """Each step is due only after changes in proportion to the index, so a change's mean cost is flat.

    All of it is one commit: searches keep the old FAISS indexes until the new ones are ready.
    """
    state = writer.state
    compacts = state.slots - state.total > MOST_REMOVED * state.slots
    if compacts:
        writer.rewrite(writer.layout)
    unindexed = state.slots - (state.derived.covered if state.derived else 0)
    if state.total >= FEWEST_INDEXED and unindexed > max(LONGEST_TAIL, state.slots // 1000):
        if compacts:
            shape = state.slots, writer.layout.width
            rows = np.asarray(np.memmap(writer.folder / state.rows_file, np.uint16, "r", shape=shape))
            _index(writer, rows, np.ones(state.slots, bool), None)
        else:
            snapshot = latest()
            _index(writer, snapshot.rows, snapshot.live, snapshot.derived)
    writer.commit()


def _index(writer: Writer, rows: Rows, live: NDArray[np.bool_], earlier: DerivedIndexes | None) -> None:
    state = writer.state
    # New slots are the only way for content to drift, so retraining by their number covers drift too.
    if earlier and state.slots <= RETRAIN_GROWTH * earlier.record.trained_at:
        record = earlier.record.model_copy(update={"name": fresh_name(), "covered": state.slots})
    else:
        parts, earlier = choose_parts(writer.layout, state.total), None
        record = Derived(name=fresh_name(), covered=state.slots, trained_at=state.slots, parts=parts)
    indexes = DerivedIndexes(writer.folder, record, writer.layout, rows, live)
    if earlier:
        indexes.extend(earlier)
    indexes.repair()  # which makes whatever is still absent
    sync_folder(writer.folder)
    state.derived = record
