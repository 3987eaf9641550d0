import json
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image

from cbir_faiss import Index
from tests.support import save

ID = "group0/family03/0003.bmp"


def test_build_reports_and_strict_fails_on_a_skip(run, photos):
    (photos / "bad.jpg").write_bytes(b"")
    (photos / "m.csv").write_text("id,brand\na/0.png,acme\nlost.png,zed\n")
    printed = run(
        "build", photos, "-o", "index", "--descriptors", "kdeh-hue,moments-a", "--metadata", photos / "m.csv", "--json"
    )
    report = json.loads(printed.out)
    assert (report["total"], report["added"], report["skipped"]) == (
        8,
        8,
        [{"path": "bad.jpg", "reason": "the file is empty"}],
    )
    assert "lost.png" in printed.err and "a second" in printed.err
    assert "8 unchanged, 1 skipped" in run("build", photos, "-o", "index", "--strict", status=1).out
    assert json.loads(run("info", "index", "--json").out)["presets"]["similar"]["weights"] == {"kdeh-hue": 1}
    assert "7 images are left" in run("remove", "index", "a/0.png").out
    assert "is sound" in run("verify", "index").out
    rows = next((photos.parent / "index").glob("*.rows"))
    rows.write_bytes(rows.read_bytes()[:-1] + b"\x01")
    assert run("verify", "index", status=1).out == "b/7.png\n"


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("-k 3 --offset 2 --preset hierarchical", {"k": 3, "offset": 2, "preset": "hierarchical"}),
        (
            "--weight kdeh-hsv=2 --weight moments-b=0,0,0,1,1,1 --exact",
            {"weights": {"kdeh-hsv": 2, "moments-b": [0, 0, 0, 1, 1, 1]}, "exact": True},
        ),
        ("--shortlist kdeh-hue=2+chroma:50", {"shortlist": [{"weights": {"kdeh-hue": 2, "chroma": 1}, "k": 50}]}),
        (
            "--where brand=acme --where brand=rare --where number=5..900",
            {"where": {"brand": ["acme", "rare"], "number": {"gte": 5, "lte": 900}}},
        ),
        (
            "--where number>5 --where number<=90 --rerank graph",
            {"where": {"number": {"gt": 5, "lte": 90}}, "rerank": "graph"},
        ),
        ("--irrelevant group0/family03/0043.bmp", {"irrelevant": ["group0/family03/0043.bmp"]}),
    ],
)
def test_query_options_mean_what_they_do_in_python(run, library, arguments, options):
    printed = run("query", library.store.folder, "--id", ID, "--json", *arguments.split())
    assert json.loads(printed.out) == {"query": ID, **library.search(id=ID, **options).as_dict()}


def test_query_prints_a_line_for_each_query(run, library, tmp_path):
    save(tmp_path / "q.png", 3, 3)
    lines = run("query", library.store.folder, "q.png", "q.png", "--palette", "red", "--json").out.splitlines()
    assert [json.loads(line)["query"] for line in lines] == ["q.png", "q.png", "red"]
    assert run("query", library.store.folder, "q.png", "-k", "1").out.splitlines()[2].split()[:3] == ["1", ID, "0.0000"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("query absent --id x", "no index at absent"),
        ("query INDEX", "give an IMAGE"),
        ("query INDEX absent.jpg", "can't read absent.jpg"),
        (f"query INDEX --id {ID} --weight kdeh-hsb=1", 'no descriptor named "kdeh-hsb"'),
        (f"query INDEX --id {ID} --weight kdeh-hsv=nan", "finite"),
        (f"query INDEX --id {ID} --weight kdeh-hsv=x", "NAME=NUMBER"),
        (f"query INDEX --id {ID} --shortlist moments-a", "NAME:N"),
        (f"query INDEX --id {ID} --where number>few", "where.number.gt"),
        (f"query INDEX --id {ID} --feedback magic", "fei-inverse"),
        (f"query INDEX --id {ID} --html absent/x.html", "No such file"),
        ("build absent -o new", "can't read the folder"),
        ("eval INDEX --label absent", "gave 0 classes"),
        ("remove INDEX nobody", "nobody"),
    ],
)
def test_bad_input_gets_one_line(run, library, arguments, message):
    printed = run(*[library.store.folder if each == "INDEX" else each for each in arguments.split()], status=1)
    [line] = printed.err.splitlines()
    assert line.startswith("Error: ") and message in line


def test_names_stay_text_in_tables_and_pages(run, photos, tmp_path):
    for number in (20, 21):
        save(photos / f"<b>[red]{{{{1+1}}}}/\x1b[2J{number}.png", 20)
    run("build", photos, "-o", "index")
    for command in (["query", "index", "--id", "a/0.png"], ["duplicates", "index"], ["eval", "index"]):
        out = run(*command, "--html", "page.html").out
        assert "<b>[red]{{1+1}}" in out and "\x1b" not in out
        page = (tmp_path / "page.html").read_text()
        assert "&lt;b&gt;[red]{{1+1}}" in page and "<b>[red]" not in page


def test_eval_compares_simulates_and_fits(run, photos):
    run("build", photos, "-o", "index")
    result = json.loads(
        run("eval", "index", "--compare", "color@graph", "--compare", "kdeh-hue=1", "--feedback", "fei", "--json").out
    )
    assert (result["queries"], result["precision"]["10"], result["recall"]["10"]) == (8, pytest.approx(0.3), 1)
    assert (list(result["rankings"]), len(result["rounds"])) == (["similar", "color@graph", "kdeh-hue=1"], 2)
    assert "Saved" in run("eval", "index", "--fit", "mine").out
    assert "mine" in run("info", "index").out
    selected = json.loads(run("select-features", "index", "--json").out)
    assert (sorted(selected["ranking"]), np.sum(selected["confusion"])) == ([1, 2, 3, 4, 5, 6], 8)
    assert "--weight moments-a=" in run("select-features", "index").out


def test_vectors_go_in_and_out(run, photos, tmp_path):
    run("build", photos, "-o", "index", "--descriptors", "kdeh-hue")
    np.save("v.npy", np.eye(2))
    (tmp_path / "ids.txt").write_bytes(b"a/0.png\r\nb/4.png\r\n")
    assert "2 of 8" in run("add-vectors", "index", "mine", "v.npy", "--ids", "ids.txt").out
    run("export", "index", "-o", "out.faiss", "--descriptors", "mine")
    assert json.loads((tmp_path / "out.faiss.json").read_text())["ids"] == ["a/0.png", "b/4.png"]


def test_no_output_overwrites_a_photo_or_an_index(run, photos, tmp_path):
    run("build", photos, "-o", "index", "--descriptors", "kdeh-hue")
    before = (photos / "a/0.png").read_bytes()
    run("inspect", photos / "a/0.png", "-o", photos / "a/0.png", status=1)
    run("query", "index", "--id", "a/1.png", "--html", photos / "a/0.png", status=1)
    run("export", "index", "-o", "index/catalog.sqlite", status=1)
    assert (photos / "a/0.png").read_bytes() == before
    assert len(Index.open("index")) == 8
    run("inspect", photos / "a/0.png", "-o", "seen.png")
    assert Image.open("seen.png").width > 500


def test_the_demo_runs_twice_and_only_in_its_own_folder(run, photos, tmp_path):
    for _ in range(2):
        assert run("demo").out.splitlines()[2].split()[1].startswith("coffee/")
    assert (tmp_path / "cbir-demo/results.html").read_text().count("data:image/jpeg") == 40
    run("demo", "-o", photos, status=1)


def test_version(run):
    assert run("--version").out == f"cbir-faiss {version('cbir-faiss')}\n"
