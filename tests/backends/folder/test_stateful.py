"""Random changes, reopenings and searches, against a plain dict."""

import shutil
import tempfile
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from cbir_faiss import Index
from cbir_faiss.backends.folder import maintenance
from cbir_faiss.ranking import nearest
from tests.support import SMALL, picture

ids = st.text("ab/é'", min_size=1, max_size=3)
seeds = st.integers(0, 12)
tags = st.sampled_from(["x", "y"])


class IndexAsDict(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        # So that even these few images go through FAISS, its tail, and the list of removals.
        self.patches = [
            patch.multiple(maintenance, FEWEST_INDEXED=0, LONGEST_TAIL=4),
            patch.multiple(nearest, FIRST_DEPTH=3, CANDIDATES=2),
        ]
        for each in self.patches:
            each.start()
        self.folder = tempfile.mkdtemp()
        self.index = Index.create(self.folder, descriptors=SMALL)
        self.watcher = Index.open(self.folder)
        self.features = [self.index.extract(picture(seed)) for seed in range(13)]
        self.model = {}

    def teardown(self):
        for each in self.patches:
            each.stop()
        assert self.index.verify().problems == []
        self.index.close()
        self.watcher.close()
        shutil.rmtree(self.folder)

    @rule(
        items=st.lists(st.tuples(ids, seeds, tags), min_size=1, max_size=3)
        | st.lists(st.tuples(ids, seeds, tags), min_size=25, max_size=30)
    )
    def add(self, items):
        self.index.add_many((id, picture(seed), {"tag": tag}) for id, seed, tag in items)
        self.model |= {id: (seed, tag) for id, seed, tag in items}

    @precondition(lambda self: self.model)
    @rule(data=st.data())
    def remove(self, data):
        gone = data.draw(st.sets(st.sampled_from(sorted(self.model)), min_size=1))
        self.index.remove_many(gone)
        self.model = {id: value for id, value in self.model.items() if id not in gone}

    @precondition(lambda self: self.model)
    @rule(data=st.data(), tag=tags)
    def retag(self, data, tag):
        id = data.draw(st.sampled_from(sorted(self.model)))
        self.index.update_metadata(id, {"tag": tag})
        self.model[id] = self.model[id][0], tag

    @rule()
    def reopen(self):
        self.index.close()
        self.index = Index.open(self.folder)

    @rule(seed=seeds, k=st.integers(1, 3) | st.just(50), tag=st.none() | tags, name=st.sampled_from(SMALL))
    def search(self, seed, k, tag, name):
        def distance(id):
            difference = self.features[seed][name].astype(float) - self.features[self.model[id][0]][name]
            return np.abs(difference).sum() / 2 if name == "kdeh-hue" else np.linalg.norm(difference)

        expected = sorted((distance(id), id) for id in self.model if tag in (None, self.model[id][1]))[:k]
        for index in (self.index, self.watcher):
            hits = index.search(self.features[seed], k=k, weights={name: 1}, where=tag and {"tag": tag})
            assert [(hit.id, hit.metadata["tag"]) for hit in hits] == [(id, self.model[id][1]) for _, id in expected]
            assert [hit.distance for hit in hits] == pytest.approx([each for each, _ in expected], abs=1e-3)

    @invariant()
    def holds_the_same_ids(self):
        assert self.watcher.ids() == sorted(self.model)


TestIndexAsDict = IndexAsDict.TestCase
TestIndexAsDict.settings = settings(
    max_examples=10, stateful_step_count=25, deadline=None, derandomize=True, database=None
)
