"""What follows a change: reclaiming space, and keeping the FAISS indexes current."""

from collections.abc import Callable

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
    # New slots are the only way for content to drift, so retraining by their number covers drift too.
    trained_at = earlier.trained_at if earlier else 0
    retrain = state.slots > RETRAIN_GROWTH * trained_at
    record = Derived(name=fresh_name(), covered=state.slots, trained_at=state.slots if retrain else trained_at)
    snapshot = latest()
    indexes = DerivedIndexes(writer.folder, record, snapshot.layout, snapshot.rows, snapshot.live)
    indexes.make(None if retrain else snapshot.derived)
    sync_folder(writer.folder)
    state.derived = record
    writer.commit()
