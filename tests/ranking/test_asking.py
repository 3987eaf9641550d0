"""Presets, palettes, boxes and export."""

import json

import faiss
import numpy as np
import pytest

from cbir_faiss import Index, InputError, rescaled_query
from tests.support import encoded, ids_of, picture


@pytest.mark.parametrize(
    ("held", "weighted"),
    [
        (["edge-layout", "kdeh-hue"], {"edge-layout"}),
        (["kdeh-hue", "kdeh-rg", "moments-a"], {"kdeh-hue", "kdeh-rg"}),
        (["moments-a", "moments-b"], {"moments-a", "moments-b"}),
    ],
)
def test_the_default_preset_makes_do_with_what_the_index_has(tmp_path, held, weighted):
    assert Index.create(tmp_path / "index", descriptors=held).search(picture(0)).weights.keys() == weighted


def test_a_preset_whose_descriptors_are_absent_says_so(empty):
    with pytest.raises(InputError, match="lacks the descriptors"):
        empty.search(picture(0), preset="hierarchical")


def test_a_saved_preset_outlives_the_process_that_saved_it(empty):
    empty.save_preset("mine", weights={"moments-b": 2})
    assert Index.open(empty.store.folder).search(picture(0), preset="mine").weights == {"moments-b": 2}
    with pytest.raises(InputError, match="built-in"):
        empty.save_preset("color", weights={"moments-b": 2})


def test_a_palette_finds_its_colors_in_their_shares(tmp_path):
    def flag(red):
        return np.array([[(210, 40, 35)] * red + [(10, 10, 120)] * (8 - red)], np.uint8)

    index = Index.create(tmp_path / "index")
    index.add_many({f"{red} red": flag(red) for red in (0, 2, 6)} | {"other": picture(1)})
    assert index.search(palette="#d22:3,navy:1")[0].id == "6 red"
    assert index.search(palette="#d22:1,navy:3")[0].id == "2 red"
    with pytest.raises(InputError, match="says nothing about"):
        index.search(palette="red", preset="texture")


def test_a_box_searches_for_that_part_alone(library):
    collage = np.hstack([picture(1, 1), picture(2, 2)])
    [hit] = library.search(encoded(collage), box=(96, 0, 96, 64), k=1)
    assert (hit.id, hit.distance) == ("group0/family02/0002.bmp", 0)


def test_an_exported_file_gives_the_same_order_with_faiss_alone(library, queries, tmp_path):
    library.export(tmp_path / "out.faiss", ["moments-b", "kdeh-hue"])
    exported, manifest = (
        faiss.read_index(str(tmp_path / "out.faiss")),
        json.loads((tmp_path / "out.faiss.json").read_text()),
    )
    assert exported.ntotal == len(library)

    def top(query, weights, k):
        return [manifest["ids"][row] for row in exported.search(rescaled_query(manifest, query, weights), k)[1][0]]

    for query in queries[:10]:
        weights = {"moments-b": [3, 0, 1, 0, 2, 1]}
        assert top(query, weights, 5) == ids_of(library.search(query, weights=weights, k=5))
        assert set(top(query, {"kdeh-hue": 1}, 100)) >= set(ids_of(library.search(query, weights={"kdeh-hue": 1}, k=3)))
