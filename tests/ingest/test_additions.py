import sqlite3
import uuid
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest

from cbir_faiss import CbirError, Index, InputError
from tests.support import BruteForce, picture, save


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


def test_each_item_is_read_before_the_next_is_asked_for(empty, tmp_path):
    empty.add("seed", picture(99))
    empty.add_vectors("mine", [[1, 1]], metric="euclidean")

    def items():
        pixels, metadata, vector = np.empty_like(picture(0)), {"tags": []}, np.zeros(2)
        for number in range(0, 20, 2):
            pixels[:], metadata["tags"][:], vector[:] = picture(number), [number], number
            yield number, pixels, metadata, {"mine": vector}
            with save(tmp_path / "reused.png", number + 1).open("rb") as file:
                yield number + 1, file

    empty.add_many(items())
    assert [empty.search(picture(number))[0].id for number in range(20)] == list(map(str, range(20)))
    assert (empty.metadata(4)["tags"], empty.features(4)["mine"].tolist()) == ([4], [4, 4])


def test_bad_items_can_be_skipped(empty):
    items = [("a", picture(0)), *((f"bad{n}", b"?") for n in range(20)), ("", picture(1)), ("b", picture(2), {"n": 2})]
    skipped = empty.add_many([*items, ("c", picture(3), {"x": object()}), ("d", "absent.png")], skip_bad=True)
    assert (empty.ids(), len(skipped), empty.search(picture(2))[0].metadata["n"]) == (["a", "b"], 23, 2)


def test_ids_and_values_come_as_databases_give_them(empty):
    key = uuid.UUID(int=1)
    row = {"price": Decimal("9.50"), "stock": Decimal(3), "long": Decimal("0.12345678901234567890"), "maker": key}
    empty.add(key, picture(0), row | {"day": date(2024, 6, 1), "at": datetime(2024, 6, 1, 12), "tags": {"b", "a"}})
    empty.add(np.int64(7), picture(1))
    assert empty.update_metadata(key, {"maker": None}) == {
        "folder": "",
        "width": 96,
        "height": 64,
        "price": 9.5,
        "stock": 3,
        "long": "0.12345678901234567890",
        "day": "2024-06-01",
        "at": "2024-06-01T12:00:00",
        "tags": ["a", "b"],
    }
    empty.remove_many([7, "7"])
    assert empty.ids() == [str(key)]


def test_an_id_names_one_image_however_its_accents_are_encoded(empty):
    empty.add("cafe\u0301", picture(0))
    empty.add("caf\u00e9", picture(1))
    empty.update_metadata("caf\u00e9", {"n": 1})
    empty.add_vectors("mine", [[1, 0]], ["caf\u00e9"])
    [hit] = empty.search(picture(1))
    assert (hit.id, hit.distance, hit.metadata["n"]) == ("cafe\u0301", 0, 1)
    empty.remove_many(["caf\u00e9", "cafe\u0301"])
    assert len(empty) == 0


def test_a_later_descriptor_is_exact_or_missing(empty, photos):
    original = picture(30, size=(600, 400))
    empty.add("sku", original)
    sizes = {"same": 96, "smaller": 64, "larger": 192}
    config = {"descriptors": {name: {"type": "kdeh-edge", "working_size": size} for name, size in sizes.items()}}
    report = Index.build(photos, empty.store.folder, config=config).report
    assert report.missing == {"smaller": ["sku"], "larger": ["sku"]}
    best = empty.search(original, weights={"same": 1})[0]
    assert (best.id, best.distance) == ("sku", 0)


@pytest.mark.parametrize("error", [sqlite3.OperationalError("no such table"), FileNotFoundError("list.txt")])
def test_the_caller_s_own_error_arrives_unchanged(empty, error):
    def items():
        yield "a", picture(0)
        raise error

    with pytest.raises(type(error)) as raised:
        empty.add_many(items(), skip_bad=True)
    assert (raised.value, len(empty)) == (error, 0)
