"""Changes an index until it is killed, and prints each step's number once that step has returned."""

import itertools
import sys

from cbir_faiss import Index
from cbir_faiss.backends.folder import maintenance
from tests.support import picture

IDS = 23


def _edits(step):
    """Return the seeds that a step puts, by id. None removes."""
    if step % 4 == 3:
        return {f"id{(step - 1) * 7 % IDS}": None}
    return {f"id{(step * 7 + extra) % IDS}": 3 * step + extra for extra in range(1 + step % 3)}


def change(index, step):
    edits = _edits(step)
    if None in edits.values():
        index.remove_many(list(edits))
    else:
        index.add_many((id, picture(seed), {"seed": seed}) for id, seed in edits.items())


def state_after(steps):
    state = {}
    for step in range(steps):
        state |= _edits(step)
    return {id: seed for id, seed in state.items() if seed is not None}


if __name__ == "__main__":
    maintenance.FEWEST_INDEXED, maintenance.LONGEST_TAIL = 0, 3  # so that kills land in FAISS writes too
    index = Index.open(sys.argv[1])
    for step in itertools.count(int(sys.argv[2])):
        change(index, step)
        print(step, flush=True)
