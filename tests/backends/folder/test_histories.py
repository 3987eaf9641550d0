"""Random histories of an index's folders, metadata, backups and swaps, against a plain model."""

import copy
import itertools
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cbir_faiss import Index
from tests.backends.folder.support import maintain_often, small_picture
from tests.backends.folder.swaps import move, overwrite, rebuild, rename_each_file, repoint
from tests.support import SMALL, encoded

PREFIXES = ["", "pets"]
prefixes = st.sampled_from(PREFIXES)
subfolders = st.sampled_from(["a", "b"])
filed_seeds = st.integers(0, 5)
added_seeds = st.integers(10, 12)


@dataclass
class Model:
    """What an index should hold. A picture has at most one file at a time, and is known by its seed."""

    files: dict[str, dict[str, int]] = field(default_factory=lambda: {prefix: {} for prefix in PREFIXES})
    """For each prefix, the seed of each id, as its last build found them."""
    added: dict[str, int] = field(default_factory=dict)
    metadata: dict[int, dict[str, int]] = field(default_factory=dict)
    """By seed: it follows a picture wherever its file goes, and for however long it is away."""

    def seeds(self):
        return {id: seed for found in (*self.files.values(), self.added) for id, seed in found.items()}

    def settled(self):
        """Return the ids of pictures that are indexed once. One that moved is there twice until both builds."""
        seeds = self.seeds()
        return sorted(id for id, seed in seeds.items() if list(seeds.values()).count(seed) == 1)


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        maintain_often(self.patch)
        self.home, self.numbers = Path(tempfile.mkdtemp()), itertools.count()
        self.path = self.home / "current"
        Index.create(self.home / "first", descriptors=SMALL).close()
        self.path.symlink_to(self.home / "first")
        self.index, self.watcher = Index.open(self.path), Index.open(self.path)
        self.model, self.copies = Model(), []
        for prefix in PREFIXES:
            self.root(prefix).mkdir()

    def teardown(self):
        self.patch.undo()
        assert self.index.verify().problems == []
        self.index.close()
        self.watcher.close()
        shutil.rmtree(self.home)

    def root(self, prefix):
        return self.home / f"photos-{prefix}"

    # The pictures' folders

    @initialize()
    def begin_with_some_pictures(self):
        for seed in range(4):
            self.put_file(seed, PREFIXES[seed % 2], "a", False)
        for prefix in PREFIXES:
            self.build(prefix, {0: 1, 1: 2, 2: 3})

    @rule(seed=filed_seeds, prefix=prefixes, subfolder=subfolders, renamed=st.booleans())
    def put_file(self, seed, prefix, subfolder, renamed):
        """Make a picture's file, or move it if it has one."""
        self.delete_file(seed)
        file = self.root(prefix) / subfolder / f"{seed}-{'new' if renamed else 'old'}.png"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(encoded(small_picture(seed)))

    @rule(seed=filed_seeds)
    def delete_file(self, seed):
        for file in self.home.glob(f"photos-*/*/{seed}-*.png"):
            file.unlink()

    @rule(prefix=prefixes, subfolder=subfolders)
    def build_while_a_drive_is_away(self, prefix, subfolder):
        mount = self.root(prefix) / subfolder
        mount.mkdir(exist_ok=True)
        away = mount.rename(self.home / "away")
        self.build(prefix, {})
        away.rename(mount)

    @rule(prefix=prefixes, prices=st.dictionaries(filed_seeds, st.integers(0, 9), max_size=2))
    def build(self, prefix, prices):
        root = self.root(prefix)
        found = {file.relative_to(root).as_posix(): int(file.name[0]) for file in root.glob("*/*.png")}
        self.model.files[prefix] = {f"{prefix}/{name}".lstrip("/"): seed for name, seed in found.items()}
        settled = {self.model.seeds()[id] for id in self.model.settled()}
        rows = {name: {"price": prices[seed]} for name, seed in found.items() if seed in settled & prices.keys()}
        Index.build(root, self.path, prefix=prefix, metadata=rows, force=True, workers=1).close()
        for name, row in rows.items():
            self.model.metadata.setdefault(found[name], {}).update(row)

    # The index's own changes

    @precondition(lambda self: self.model.settled())
    @rule(data=st.data(), key=st.sampled_from(["price", "stock"]), value=st.integers(0, 9))
    def update_metadata(self, data, key, value):
        id = data.draw(st.sampled_from(self.model.settled()))
        self.index.update_metadata(id, {key: value})
        self.model.metadata.setdefault(self.model.seeds()[id], {})[key] = value

    @rule(seed=added_seeds, price=st.integers(0, 9))
    def add_or_remove(self, seed, price):
        if self.model.added.pop(f"sku{seed}", None):
            self.index.remove(f"sku{seed}")
        else:
            self.index.add(f"sku{seed}", small_picture(seed), {"price": price})
            self.model.added[f"sku{seed}"], self.model.metadata[seed] = seed, {"price": price}

    # Copies and swaps

    @rule(by_copying=st.booleans())
    def back_up(self, by_copying):
        target = self.home / f"copy{next(self.numbers)}"
        shutil.copytree(self.path, target) if by_copying else self.index.backup(target)
        self.copies.append((target, copy.deepcopy(self.model)))

    @precondition(lambda self: self.copies)
    @rule(data=st.data(), swap=st.sampled_from([rebuild, move, repoint, overwrite, rename_each_file]))
    def restore(self, data, swap):
        source, model = data.draw(st.sampled_from(self.copies))
        shutil.rmtree(self.home / "moved", ignore_errors=True)
        swap(self.path, shutil.copytree(source, self.home / f"restored{next(self.numbers)}"))
        self.model = copy.deepcopy(model)

    @invariant()
    def each_id_has_its_picture_and_its_metadata(self):
        seeds, settled = self.model.seeds(), self.model.settled()
        assert self.watcher.ids() == sorted(seeds)
        for id in settled:
            [hit] = self.watcher.search(small_picture(seeds[id]), k=1)
            given = {key: hit.metadata[key] for key in hit.metadata.keys() & {"price", "stock"}}
            assert (hit.id, hit.distance, given) == (id, 0, self.model.metadata.get(seeds[id], {}))


TestHistories = Histories.TestCase
EXAMPLES = int(os.environ.get("CBIR_FAISS_HISTORIES", 8))
TestHistories.settings = settings(
    max_examples=EXAMPLES, stateful_step_count=25, deadline=None, derandomize=True, database=None
)
