"""The hints that make a first search from a cold disk quick."""

import mmap
from unittest.mock import Mock

import pytest

from cbir_faiss import Index
from cbir_faiss.backends.folder import mapped_rows
from cbir_faiss.backends.folder.files import prefetch


@pytest.mark.skipif(not hasattr(mmap, "MADV_WILLNEED"), reason="this system has no madvise")
def test_a_hint_starts_on_a_page_and_covers_its_stretch():
    mapped, page = Mock(), mmap.PAGESIZE
    prefetch(mapped, [0, 2 * page + 100], 4440)
    assert [call.args[1:] for call in mapped.madvise.call_args_list] == [(0, 4440), (2 * page, 4540)]


def test_only_the_first_rows_read_are_hinted(library, monkeypatch):
    hinted = []
    monkeypatch.setattr(mapped_rows, "prefetch", lambda _, starts, length: hinted.extend(at / length for at in starts))
    index = Index.open(library.store.folder)
    ids = index.ids()
    hits = index.search(id=ids[0])
    with index.snapshot() as snapshot:
        assert set(snapshot.find([hit.id for hit in hits]).tolist()) <= set(hinted)
    index.search_many(ids=ids[:3], exact=True)
    assert len(hinted) == mapped_rows.PREFETCHED
