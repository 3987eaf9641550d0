"""What follows a change: reclaiming space, and keeping the FAISS indexes current."""

from collections.abc import Callable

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
    """Each step is due only after changes in proportion to the index, so a change's mean cost is flat."""
    state = writer.state
    if state.slots - state.total > MOST_REMOVED * state.slots:
        writer.rewrite(writer.layout)
        writer.commit()
    earlier = state.derived
    unindexed = state.slots - (earlier.covered if earlier else 0)
    if state.total < FEWEST_INDEXED or unindexed <= max(LONGEST_TAIL, state.slots // 1000):
        return
    snapshot = latest()
    # New slots are the only way for content to drift, so retraining by their number covers drift too.
    if earlier and state.slots <= RETRAIN_GROWTH * earlier.trained_at:
        record, start = earlier.model_copy(update={"name": fresh_name(), "covered": state.slots}), snapshot.derived
    else:
        parts = choose_parts(snapshot.layout, state.total)
        record, start = Derived(name=fresh_name(), covered=state.slots, trained_at=state.slots, parts=parts), None
    indexes = DerivedIndexes(writer.folder, record, snapshot.layout, snapshot.rows, snapshot.live)
    if start:
        indexes.extend(start)
    indexes.repair()  # which makes whatever is still absent
    sync_folder(writer.folder)
    state.derived = record
    writer.commit()
