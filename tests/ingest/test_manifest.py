import json
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from cbir_faiss import Index, InputError, MissingExtraError
from cbir_faiss.ingest import batches, fetching
from tests.support import SMALL, encoded, ids_of, picture, save


@pytest.fixture
def load(photos, tmp_path):
    """A function that writes a manifest beside the photos, and loads it."""

    def run(text, name="manifest.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return Index.from_manifest(tmp_path / name, tmp_path / "index", **{"descriptors": SMALL} | options)

    return run


@pytest.fixture
def server():
    """A local server's URL, and the paths that it was asked for."""
    pytest.importorskip("aiohttp", reason='needs the "remote" extra')
    asked, finished = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            name = self.path[1:].partition("?")[0]
            self.send_response({"absent": 404, "broken": 500}.get(name, 200))
            if name == "huge":
                self.send_header("Content-Length", str(2**40))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(encoded(picture(int(name))) if name.isdigit() else b"<html>")
                while name == "endless":
                    self.wfile.write(bytes(2**16))
            if name == "stalls":
                finished.wait()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        finished.set()
        running.shutdown()


def counts(index):
    return {name: value for name, value in vars(index.report).items() if value and name != "total"}


def test_bad_rows_are_reported_and_shift_nothing(load, photos):
    (photos / "text.png").write_text("hello")
    index = load(
        "ID;Image;tags\n"
        "one;photos/a/0.png;red|sale\n"
        ";photos/a/1.png;\n"
        "absent;photos/none.png;\n"
        "bare;;\n"
        "one;photos/a/2.png;\n"
        "text;photos/text.png;\n"
        "long;photos/a/1.png;x;y\n"
        "windows;photos\\a\\3.png;big, red\n"
        f"uri;{(photos / 'b/4.png').as_uri()};\n",
        lists=["tags"],
    )
    assert index.ids() == ["one", "uri", "windows"]
    assert sorted(reason[:5] for _, reason in index.report.skipped) == [f"row {number}" for number in range(3, 9)]
    for id, path in {"one": "a/0.png", "windows": "a/3.png", "uri": "b/4.png"}.items():
        assert index.search(photos / path)[0].id == id
    assert ids_of(index.search(picture(0), where={"tags": "red"})) == ["one"]
    assert index.metadata("windows")["tags"] == ["big, red"]


def test_json_lines_keep_their_types_and_a_bad_line_stops_nothing(load):
    rows = [{"id": 7, "image": "photos/a/0.png", "price": 9.5}, {"id": "x", "image": 3}, [1], {"id": 1.5, "image": "a"}]
    index = load("\n".join([*map(json.dumps, rows), '{"id": "n", "image": "a", "v": NaN}', "{oops"]), "m.jsonl")
    assert (index.ids(), index.metadata(7)["price"], len(index.report.skipped)) == (["7"], 9.5, 5)


def test_an_unreadable_manifest_makes_no_index(load, tmp_path, monkeypatch):
    with pytest.raises(InputError, match='no column is headed "image"'):
        load("id,file\na,b.png\n")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(MissingExtraError, match="remote"):
        load("id,image\na,http://127.0.0.1:1/a.png\n")
    assert not (tmp_path / "index").exists()


def test_a_second_run_does_only_what_is_left(load, photos, monkeypatch):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(batches, "TASK_IMAGES", 1)
    monkeypatch.setattr(batches, "COMMIT_SECONDS", -1)
    text = "id,image,price\n" + "".join(f"{number},photos/a/{number}.png,1\n" for number in range(4))
    with pytest.raises(KeyboardInterrupt):
        load(text, progress=interrupt)
    totals = []
    index = load(text, progress=lambda done, total: totals.append(total))
    assert (counts(index), set(totals)) == ({"added": 2, "unchanged": 2}, {2})

    index.update_metadata("1", {"note": "mine"})
    index.add_vectors("mine", np.eye(4))
    save(photos / "a/1.png", 50)
    (photos / "a/2.png").touch()
    index = load(text.replace("3.png,1", "3.png,2"))
    assert counts(index) == {"updated": 1, "unchanged": 3, "metadata_changed": 1}
    assert (index.search(picture(50))[0].metadata["note"], index.metadata("3")["price"]) == ("mine", "2")
    assert ["mine" in index.features(id) for id in "0123"] == [True, False, True, True]


def test_a_later_descriptor_is_computed_from_the_originals(load, photos):
    text = "id,image\na,photos/a/0.png\n"
    load(text).add_vectors("mine", [[1, 0]])
    index = load(text, descriptors=None, config={"working_size": 160, "descriptors": {"kdeh-rg": {}}})
    assert (index.report.missing, index.features("a").keys()) == ({}, {"kdeh-rg", "mine"})
    assert index.search(photos / "a/0.png", weights={"kdeh-rg": 1})[0].distance == 0


def test_urls_are_fetched_once_within_limits(load, server, monkeypatch):
    url, asked = server
    monkeypatch.setattr(fetching, "MAX_BYTES", 2**20)
    good = f"id,image\none,{url}/1?sig=a%2Fb\ntwo,{url}/2\n"
    bad = {"absent": "nothing at", "broken": "500", "page": "not a", "huge": "limit", "endless": "limit"}
    index = load(good + "".join(f"{name},{url.replace('//', '//me:secret@')}/{name}?key=secret\n" for name in bad))
    assert [index.search(picture(seed))[0].id for seed in (1, 2)] == ["one", "two"]
    assert "/1?sig=a%2Fb" in asked
    for (path, reason), (name, cause) in zip(index.report.skipped, bad.items(), strict=True):
        assert (path, cause in reason, "secret" in reason) == (f"{url}/{name}", True, False)
    asked.clear()
    assert (load(good).report.unchanged, asked) == (2, [])
    assert (load(good, refetch=True).report.unchanged, len(asked)) == (2, 2)
    [(_, reason)] = load(f"id,image\nslow,{url}/stalls\n", timeout=0.2).report.skipped
    assert "more than 0.2 seconds" in reason


def test_other_stores_are_read_through_fsspec(load):
    store = pytest.importorskip("fsspec", reason='needs the "remote" extra').filesystem("memory")
    store.pipe("/bucket/a.png", encoded(picture(1)))
    index = load("id,image\na,memory://bucket/a.png\nb,nosuch://bucket/a.png\nc,memory://bucket\n")
    assert (index.ids(), len(index.report.skipped)) == (["a"], 2)
