import json

from cbir_faiss import Index


def test_a_manifest_is_loaded_and_its_metadata_changed_from_a_file(run, photos, tmp_path):
    (photos / "m.csv").write_text("id,image,tags\n1,a/0.png,x|y\n2,a/1.png,\n3,lost.png,\n")
    printed = run("add", "index", photos / "m.csv", "--descriptors", "kdeh-hue", "--list", "tags", "--json")
    report = json.loads(printed.out)
    assert (report["total"], report["added"], [each["path"] for each in report["skipped"]]) == (2, 2, ["lost.png"])
    printed = run("add", "index", photos / "m.csv", "--also", "kdeh-rg", "--list", "tags", "--strict", status=1)
    assert "2 updated, 1 skipped" in printed.out

    (tmp_path / "prices.csv").write_text("id,price\n1,5\n3,6\n")
    assert '"3"' in run("update-metadata", "index", "prices.csv", status=1).err
    assert "price" not in Index.open("index").metadata(1)
    assert "matches no image: 3" in run("update-metadata", "index", "prices.csv", "--skip-unknown").err
    assert Index.open("index").metadata(1)["price"] == "5"


def test_build_says_what_it_left_out_retained_and_could_not_compute(run, photos):
    (photos / "m.csv").write_text("id,brand\na/0.png,acme\n")
    run("build", photos, "-o", "index", "--descriptors", "kdeh-hue", "--metadata", photos / "m.csv")
    (photos / "new.jxl").touch()
    said = run("build", photos, "-o", "index", "--exclude", "a/", "--strict", status=1).err
    assert "1 .jxl" in said and "Excluded, until --clear-excludes: a/" in said and "1 vanished file" in said
    assert "1 picture" in run("purge", "index").out
    (photos / "b/4.png").write_bytes(b"")
    printed = run("build", photos, "-o", "index", "--clear-excludes", "--also", "kdeh-rg")
    assert "4 added" in printed.out and "No kdeh-rg for 1 image: b/4.png" in printed.err
