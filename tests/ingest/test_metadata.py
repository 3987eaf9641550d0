import numpy as np
import pytest
from PIL import ExifTags, Image

from cbir_faiss import Index, InputError
from cbir_faiss.ingest.updates import read_metadata
from tests.support import SMALL, ids_of, picture, save

ROWS = {"a/0.png": {"Brand": "Müller, Söhne", "SKU": "007"}, "a/1.png": {"Brand": 'the "best"', "SKU": None}}
COMMAS = 'id,Brand,SKU\na/0.png,"Müller, Söhne",007\na/1.png,"the ""best""",\n'
SEMICOLONS = 'ID;Brand;SKU\r\na/0.png;Müller, Söhne;007\r\na/1.png;"the ""best""";\r\n'


@pytest.mark.parametrize(
    "content",
    [
        COMMAS.encode(),
        COMMAS.encode("utf-8-sig"),
        COMMAS.replace("\n", "\r").encode(),
        SEMICOLONS.encode("utf-8-sig"),
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        f"Stock list;;\r\n;;\r\n{SEMICOLONS};;\r\n".encode(),
    ],
)
def test_spreadsheets_as_people_save_them(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content)
    assert read_metadata(tmp_path / "m.csv") == ROWS


def test_json_lines_keep_their_types(tmp_path):
    (tmp_path / "m.jsonl").write_bytes('\ufeff{"Id": "a", "n": 1.5, "tags": ["x"]}\r\n\r\n'.encode())
    assert read_metadata(tmp_path / "m.jsonl") == {"a": {"n": 1.5, "tags": ["x"]}}
    (tmp_path / "m.json").write_text('[\n  {"id": 7.0, "n": 1},\n  {"id": 8}\n]')
    assert read_metadata(tmp_path / "m.json") == {"7": {"n": 1}, "8": {}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "file,brand\na,b\n", 'no column is headed "id"'),
        ("m.csv", "", "m.csv: the file is empty"),
        ("m.jsonl", "\n", "the file is empty"),
        ("m.csv", "id,brand\na,Señor\n", "line 2 is not UTF-8"),
        ("m.csv", 'id,brand\na,"open\nb,x\n', "not valid CSV"),
        ("m.csv", "id,brand\na,x\nb,y\na,z\n", "row 4 repeats"),
        ("m.csv", "id,brand,brand\na,x,y\n", "two columns"),
        ("m.csv", "id,brand\na,x\nb,y\nc,x,y\n", "row 4 has more cells"),
        ("m.jsonl", '{"id": "a"}\n{"id": \n', "line 2"),
        ("m.jsonl", '{"id": "a", "n": NaN}\n', "can't be stored"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, "cp1252")
    with pytest.raises(InputError, match=message):
        read_metadata(tmp_path / name)


def test_later_builds_keep_and_merge_metadata(photos, tmp_path):
    save(photos / "cafe\u0301.png", 9)
    rows = {"a\\0.png": {"x": "1", "y": "1"}, "caf\u00e9.png": {"x": "2"}, "nobody.png": {"x": "3"}}
    index = Index.build(photos, tmp_path / "index", descriptors=SMALL, metadata=rows)
    assert index.report.unmatched_metadata == ["nobody.png"]
    Index.build(photos, tmp_path / "index")
    Index.build(photos, tmp_path / "index", metadata={"a/0.png": {"y": None, "z": "4"}})
    built_in = {"folder": "a", "width": 96, "height": 64, "bytes": (photos / "a/0.png").stat().st_size}
    assert index.metadata("a/0.png") == built_in | {"x": "1", "z": "4"}
    assert ids_of(index.search(picture(0), where={"x": "2"})) == ["cafe\u0301.png"]


def test_text_matches_as_text_and_ranges_as_numbers(empty):
    values = {"a": "007", "b": "7", "c": "12,50", "d": "n/a", "e": np.int64(30), "f": ["red", "blue"], "g": True}
    empty.add_many((id, picture(0), {"v": value}) for id, value in values.items())

    def found(condition):
        return "".join(ids_of(empty.search(picture(0), where={"v": condition})))

    assert [found(each) for each in ("007", 7, {"gt": 7}, "30", "blue", True)] == ["a", "ab", "ce", "e", "f", "g"]
    empty.add("h", picture(0), {"v": "1,234"})
    with pytest.raises(InputError, match="1,234"):
        found({"gt": 7})


@pytest.mark.parametrize("cell", ["red|big sale", '"red; big sale;"', '"red,big sale"', "\"['red', 'big sale']\""])
def test_a_cell_can_be_a_list(tmp_path, cell):
    (tmp_path / "m.csv").write_text(f"id,tags\na,{cell}\nb,red\nc,\n")
    tags = [row["tags"] for row in read_metadata(tmp_path / "m.csv", ["Tags"]).values()]
    assert tags == [["red", "big sale"], ["red"], None]
    with pytest.raises(InputError, match='no column "tag"'):
        read_metadata(tmp_path / "m.csv", ["tag"])


def test_a_change_takes_no_row_and_every_reader_sees_it(empty):
    empty.add_many([("a", picture(0), {"price": 1, "old": "x"}), ("b", picture(1), {"price": 1})])
    reader = Index.open(empty.store.folder)
    assert reader.search(picture(0))[0].metadata["price"] == 1
    [rows] = empty.store.folder.glob("*.rows")
    before = rows.read_bytes()
    empty.update_metadata("a", {"price": 2, "old": None})
    assert rows.read_bytes() == before
    assert reader.search(picture(0))[0].metadata == {"folder": "", "width": 96, "height": 64, "price": 2}
    assert [ids_of(reader.search(picture(0), where={"price": price})) for price in (1, 2)] == [["b"], ["a"]]
    assert empty.verify().problems == []


@pytest.mark.parametrize("bad", [{"nobody": {}}, {"b": {"x": float("nan")}}, {"b": [1]}, {"b": {"y": "y" * 40_000}}])
def test_a_bulk_change_is_all_or_nothing(empty, bad):
    empty.add_many([("a", picture(0)), ("b", picture(1), {"x": "x" * 40_000})])
    with pytest.raises(InputError):
        empty.update_metadata_many({"a": {"price": 2}} | bad)
    assert "price" not in empty.metadata("a")


def test_a_sheet_with_a_prefix_never_reaches_another_folder(photos, tmp_path):
    Index.build(photos / "a", tmp_path / "index", descriptors=SMALL)
    rows = {"0.png": {"owner": "b"}, "4.png": {"owner": "b"}}
    index = Index.build(photos / "b", tmp_path / "index", prefix="b", metadata=rows)
    assert index.report.unmatched_metadata == ["0.png"]
    assert ids_of(index.search(picture(0), where={"owner": "b"})) == ["b/4.png"]


def test_a_file_s_facts_follow_the_file_and_yield_to_the_user_s(tmp_path):
    def shoot(seed, camera, taken=None):
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = camera
        if taken:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        Image.fromarray(picture(seed)).save(tmp_path / "a.jpg", exif=exif)
        return Index.build(tmp_path, tmp_path / "index", descriptors=SMALL), (tmp_path / "a.jpg").stat().st_size

    def facts(id="a.jpg"):
        return [index.metadata(id).get(key) for key in ("camera", "taken", "bytes")]

    index, size = shoot(0, "One", "2024:06:01 14:30:05")
    index.add("added", (tmp_path / "a.jpg").read_bytes())
    assert facts() == facts("added") == ["One", "2024-06-01T14:30:05", size]
    index.update_metadata("a.jpg", {"camera": "One"})  # the same value, but now the user's own
    index, size = shoot(1, "Two")
    assert facts() == ["One", None, size]
    index.update_metadata("a.jpg", {"camera": None})
    assert facts() == ["Two", None, size]
