import numpy as np
import pytest

from cbir_faiss import CbirError, Index, InputError
from tests.support import BruteForce, picture


@pytest.mark.parametrize(
    "bad",
    [
        ("b", b"not an image"),
        ("", picture(1)),
        (7.5, picture(1)),
        ("b",),
        "b.png",
        ("b", picture(1).astype(float)),
        ("b", picture(1), {"x": object()}),
        ("b", picture(1), {"x": "y" * 70_000}),
        ("b", picture(1), None, {"kdeh-hue": np.ones(20)}),
    ],
)
def test_a_batch_with_a_bad_item_adds_nothing(empty, bad):
    with pytest.raises(CbirError):
        empty.add_many([("a", picture(0)), bad])
    assert len(empty) == 0


def test_removing_an_unknown_id_removes_nothing(empty):
    empty.add("a", picture(0))
    with pytest.raises(InputError, match='"b"'):
        empty.remove_many(["a", "b"])
    assert empty.ids() == ["a"]


@pytest.mark.parametrize(
    "vectors", [[[1, np.nan], [1, 2]], [[1, 2]], [[0, 0], [1, 2]], [1, 2], [[1, 2], [3]], "absent.npy"]
)
def test_bad_vectors_change_nothing(empty, vectors):
    empty.add_many({"a": picture(0), "b": picture(1)})
    with pytest.raises(InputError):
        empty.add_vectors("mine", vectors)
    assert "mine" not in empty.info()["descriptors"]


def test_vectors_come_from_a_file_or_with_an_image(empty, tmp_path):
    empty.add("a", picture(0))
    np.save(tmp_path / "v.npy", [[3.0, 4.0]])
    empty.add_vectors("mine", tmp_path / "v.npy")
    empty.add("b", picture(1), vectors={"mine": [4, 3]})
    assert empty.search(id="a", weights={"mine": 1})[0].distance == pytest.approx(1 - 24 / 25, abs=1e-6)
    with pytest.raises(InputError, match="takes 2 numbers"):
        empty.add_vectors("mine", np.ones((2, 3)))


def test_recall_holds_as_an_index_grows_and_drifts(tmp_path):
    index = Index.create(tmp_path / "index", descriptors=["kdeh-hsv", "kdeh-edge"])
    weights = {"kdeh-hsv": 1, "kdeh-edge": 1}
    tint = np.array([0, 0, 1], np.uint8)
    for start, stop, factor in ((0, 900, tint), (900, 1050, 1 - tint), (1050, 1090, 1 - tint), (1090, 1400, 1)):
        index.add_many((str(number), picture(number, size=(48, 32)) * factor) for number in range(start, stop))
        index.remove_many(index.ids()[::50])
        truth = BruteForce(index)
        queries = [index.extract(picture(5000 + number, size=(48, 32)) * factor) for number in range(20)]
        assert (
            np.mean([truth.recall(index.search(query, weights=weights), query, weights) for query in queries]) >= 0.99
        )


def test_space_from_removals_is_reclaimed(empty):
    def size():
        return sum(path.stat().st_size for path in empty.store.folder.iterdir())

    empty.add_many((str(number), picture(number)) for number in range(150))
    full = size()
    empty.remove_many(empty.ids()[10:])
    assert size() < full / 4
    assert empty.search(picture(1))[0].id == "1"
