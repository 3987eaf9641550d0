"""A writer that never rests, and forked children, which start far quicker than new interpreters."""

import itertools
import multiprocessing
import os
import traceback
from contextlib import contextmanager, suppress
from functools import cache

from cbir_faiss import Index
from cbir_faiss.backends.folder import maintenance, store
from tests.support import SMALL, picture

IDS = 23
SEEDS = 60

small_picture = cache(lambda seed: picture(seed % SEEDS, size=(24, 16)))


def make(path, *seeds):
    """Return a new index that has a picture for each seed, under that seed's number."""
    index = Index.create(path, descriptors=SMALL)
    put(index, *seeds)
    return index


def put(index, *seeds):
    index.add_many((str(seed), small_picture(seed), {"seed": seed}) for seed in seeds)


def contents(index):
    """Return each id's seed, once sure that the id has that seed's picture and that the index is sound."""
    seeds = {id: index.metadata(id)["seed"] for id in index.ids()}
    for id, seed in seeds.items():
        [hit] = index.search(small_picture(seed), k=1, where={"seed": seed})
        assert (hit.id, hit.distance) == (id, 0)
    assert index.verify().problems == []
    return seeds


def seeds_at(path):
    with Index.open(path) as index:
        return sorted(contents(index).values())


def maintain_often(patch, in_thread=False):
    """Have even a tiny index compacted and given FAISS files every few writes."""
    patch.setattr(maintenance, "FEWEST_INDEXED", 0)
    patch.setattr(maintenance, "LONGEST_TAIL", 3)
    if in_thread:
        patch.setattr(store, "SMALL_BYTES", 0)
        patch.setattr(store, "MAINTENANCE_WAIT_SECONDS", 0)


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
        index.add_many((id, small_picture(seed), {"seed": seed}) for id, seed in edits.items())


def state_after(steps):
    state = {}
    for step in range(max(steps - 8 * IDS, 0), steps):  # every id is written within that many steps
        state |= _edits(step)
    return {id: seed for id, seed in state.items() if seed is not None}


def keep_changing(path, first_step=0, report=lambda step: None):
    """Change an index until killed, and report each step once it has returned."""
    index = Index.open(path)
    for step in itertools.count(first_step):
        change(index, step)
        report(step)


@contextmanager
def child(function, *arguments, user=None):
    """Call a function in a forked process, as `user` if that is given. Give a function that waits for its result."""
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)

    def run():
        try:
            if user:
                os.setgroups(user.groups)
                os.setgid(user.id)
                os.setuid(user.id)
            sender.send((function(*arguments), None))
        except BaseException:
            sender.send((None, traceback.format_exc()))

    def result():
        assert results.poll(120), "the child hangs"
        value, failure = results.recv()
        assert failure is None, failure
        return value

    process = context.Process(target=run)
    process.start()
    sender.close()
    try:
        yield result
    finally:
        process.kill()
        process.join()
    with suppress(EOFError):
        result()  # which fails if the child did, while nobody waited for it


def in_child(function, *arguments, user=None):
    with child(function, *arguments, user=user) as result:
        return result()
