"""Searching and reading over HTTP."""

import io
import json
from base64 import b64encode

import numpy as np
import pytest
from PIL import Image

from cbir_faiss import Index
from cbir_faiss.service import limits
from tests.service.support import ID, client_of
from tests.support import SMALL, encoded, picture, save

MARKED = [f"group0/family0{number % 40}/{number:04}.bmp" for number in (43, 83, 123, 4, 5, 6)]


def scene(seed):
    """Return a picture with enough corners for keypoints."""
    return np.vstack([np.hstack([picture(100 * seed + 5 * row + n) for n in range(5)]) for row in range(6)])


@pytest.fixture(scope="module")
def client(index):
    with client_of(index) as client:
        yield client


@pytest.mark.parametrize(
    "options",
    [
        {"id": ID},
        {"id": ID, "preset": "hierarchical", "k": 5, "offset": 3},
        {"id": ID, "weights": {"moments-b": [0, 0, 0, 1, 1, 1], "kdeh-hue": 2}, "exact": True},
        {"id": ID, "where": {"number": {"lt": 500}, "brand": ["acme"]}, "rerank": "graph"},
        {"id": ID, "relevant": ["group2/family25/0025.bmp"], "shortlist": [{"weights": {"kdeh-hue": 1}, "k": 50}]},
        {"id": ID, "relevant": MARKED[:3], "irrelevant": MARKED[3:], "feedback": "fei", "weights": {"moments-b": 1}},
        {"palette": "#d22:3,navy:1"},
        {"id": ID, "group_by": "folder", "exclude": ["group0/family03/0043.bmp", 7], "max_distance": 0.5},
        {"id": ID, "where": {"brand": {"not": "acme"}, "sale": {"exists": False}}},
    ],
)
def test_answers_equal_the_library_s(client, index, options):
    expected = index.search(**options).as_dict()
    assert client.post("/search", json=options).json() == expected
    assert client.post("/search/batch", json={"queries": [options] * 2}).json() == {"results": [expected] * 2}


def test_an_image_comes_in_base64_in_a_form_or_as_the_body(client, index):
    image, options = encoded(picture(77)), {"k": 3, "box": [0, 0, 50, 50], "weights": {"kdeh-rg": 1}}
    expected = index.search(image, **options).as_dict()
    for start in ("", "data:image/png;base64,", "DATA:;charset=utf-8;base64,"):
        assert client.post("/search", json=options | {"image": start + b64encode(image).decode()}).json() == expected
    for fields in ({"query": json.dumps(options)}, {name: json.dumps(value) for name, value in options.items()}):
        assert client.post("/search", files={"image": image}, data=fields).json() == expected
        for kind in ("image/png", "application/x-www-form-urlencoded"):
            response = client.post("/search", content=image, params=fields, headers={"Content-Type": kind})
            assert response.json() == expected


def test_no_option_or_image_is_silently_dropped(client):
    image = encoded(picture(1))
    for arguments, cause in [
        ({"json": {"id": ID}, "params": {"k": 1}}, "not in the URL"),
        ({"content": image, "params": {"kk": 1}}, "no such option"),
        ({"content": image, "params": {"relevant": ['["a"]', '["b"]']}}, "twice"),
        ({"files": [("image", image), ("other", image)]}, "two images"),
        ({"files": {"image": image}, "data": {"image": b64encode(image).decode()}}, "twice"),
    ]:
        response = client.post("/search", **arguments)
        assert response.status_code == 422
        assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"id": "nobody"}, 404, "nobody"),
        ({}, 422, "exactly one"),
        ({"id": ID, "k": limits.HITS + 1}, 422, str(limits.HITS)),
        ({"id": ID, "weights": {"kdeh-hsb": 1}}, 422, "kdeh-hsb"),
        ({"image": "bm90IGFuIGltYWdl"}, 422, "not an image"),
        ([], 422, "object"),
    ],
)
def test_bad_searches_say_why(client, body, status, message):
    response = client.post("/search", json=body)
    assert response.status_code == status
    assert message in response.json()["detail"]


def test_a_broken_form_is_the_caller_s_fault(client):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("/search", content=b"--b\r\nTrue--b--\r\n", headers=headers).status_code == 400


def test_a_request_cannot_name_a_file(empty, tmp_path):
    path = str(save(tmp_path / "private.png", 1))
    client = client_of(empty)
    assert client.post("/search", json={"image": path}).status_code == 422
    assert client.post("/search", files={"query": (None, "{}"), "image": (None, path)}).status_code == 422
    assert client.post("/search", json={"image": f"file://{path}"}).status_code == 422
    assert client.post("/search", content=path).status_code == 422
    assert client.post("/preview", content=path).status_code == 422
    assert client.get(f"/thumbnails/{path}").status_code == 404


def test_limits_are_refused(client, monkeypatch):
    assert client.post("/search/batch", json={"queries": [{"id": ID}] * (limits.BATCH + 1)}).status_code == 422
    monkeypatch.setattr(limits, "BODY_BYTES", 100)
    assert client.post("/search", content=b" " * 101).status_code == 413
    assert client.post("/search", content=iter([b" " * 60] * 2)).status_code == 413
    monkeypatch.setattr(limits, "IN_FLIGHT", 0)
    assert client.post("/search", json={"id": ID}).status_code == 503
    assert client.get("/healthz").status_code == 200


def test_any_stored_metadata_comes_back_in_hits(empty):
    metadata = {"long": 10**30, "small": 1e-300, "text": '"\\\u2028😀', "nested": [{"a": None}]}
    empty.add_many((id, picture(1), metadata) for id in "ab")
    [hit] = client_of(empty).post("/search", json={"id": "a"}).json()["hits"]
    assert {key: hit["metadata"][key] for key in metadata} == metadata


def test_a_repeated_search_sees_every_commit(empty):
    client = client_of(empty)
    empty.add("a", picture(0))
    for count in range(3):
        assert [len(client.post("/search", json={"id": "a"}).json()["hits"]) for _ in range(2)] == [count] * 2
        Index.open(empty.store.folder).add(str(count), picture(count))


def test_a_batch_gives_each_query_its_own_error(client, index):
    queries = [
        {"id": "nobody"},
        {"id": ID},
        {"image": "?"},
        {"id": ID, "preset": "none"},
        {"id": ID, "rerank": "graph"},
    ]
    response = client.post("/search/batch", json={"queries": queries})
    unknown, plain, unreadable, no_preset, reranked = response.json()["results"]
    assert response.status_code == 200
    assert [each["status"] for each in (unknown, unreadable, no_preset)] == [404, 422, 422]
    assert "nobody" in unknown["detail"]
    assert [plain, reranked] == [index.search(**queries[place]).as_dict() for place in (1, 4)]


def test_match_takes_an_image_or_an_id_as_search_does(tmp_path):
    index, scenes = Index.create(tmp_path, descriptors=[*SMALL, "keypoints"]), [scene(seed) for seed in range(3)]
    crop = encoded(scenes[1][60:300, 80:400])
    index.add_many([*((str(number), each) for number, each in enumerate(scenes)), ("crop", crop)])
    client = client_of(index)
    expected = client.post("/match?k=5", content=crop).json()
    assert {hit["id"] for hit in expected["hits"]} == {"1", "crop"}
    [region] = [hit["region"] for hit in expected["hits"] if hit["id"] == "1"]
    np.testing.assert_allclose([np.min(region, axis=0), np.max(region, axis=0)], [[80, 60], [400, 300]], atol=8)
    assert client.post("/match", files={"image": crop}).json() == expected
    assert client.post("/match", json={"image": b64encode(crop).decode()}).json() == expected
    assert [hit["id"] for hit in client.post("/match", json={"id": "crop"}).json()["hits"]] == ["1"]
    assert client.post("/match", json={"id": "0"}).json()["hits"] == []
    assert client.post("/match", json={"id": "nobody"}).status_code == 404


def test_match_says_what_an_index_lacks(client):
    response = client.post("/match", json={"id": ID})
    assert response.status_code == 422
    assert "--also keypoints" in response.json()["detail"]


def test_a_listing_can_be_filtered_and_spread(client, index):
    where = {"brand": "rare"}
    rare, commit = index.ids(where=where), index.info()["commit"]
    listing = client.get("/images", params={"where": json.dumps(where), "offset": 2, "limit": 3}).json()
    assert listing == {"ids": rare[2:5], "total": 26, "commit": commit, "notes": []}
    assert client.get("/images", params={"where": json.dumps(where), "spread": True}).json()["ids"] == rare
    spread = client.get("/images?spread=true&limit=8").json()
    assert spread["total"] == len(index)
    assert {id.partition("/")[0] for id in spread["ids"]} == {f"group{number}" for number in range(4)}
    for bad in ("where=brand", 'where={"number":{"above":3}}', "spread=true&offset=1"):
        assert client.get(f"/images?{bad}").status_code == 422


def test_metadata_keys_and_values_are_suggested(client):
    keys = client.get("/metadata/keys").json()["keys"]
    assert (keys["brand"], keys["number"]) == ("text", "number")
    assert client.get("/metadata/values", params={"key": "brand", "prefix": "ü"}).json() == {"values": ["Ünï"]}
    assert "rare" not in client.get("/metadata/values?key=brand&limit=3").json()["values"]


def test_info_and_searches_name_their_commit(client, index):
    assert client.get("/info").json() == index.info()
    assert client.post("/search", json={"id": ID}).headers["x-index-commit"] == index.info()["commit"]


def test_a_thumbnail_has_the_size_that_is_asked_for(library):
    client = client_of(library)
    assert max(Image.open(io.BytesIO(client.get(f"/thumbnails/{ID}?size=48").content)).size) == 48
    assert client.get(f"/thumbnails/{ID}?size={limits.PICTURE_SIDE + 1}").status_code == 422


def test_a_preview_is_upright_and_gives_the_original_s_size(empty):
    exif, tiff = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(picture(1, size=(300, 200))).save(tiff, "TIFF", exif=exif)
    response = client_of(empty).post("/preview?size=150", content=tiff.getvalue())
    shown = Image.open(io.BytesIO(response.content))
    assert (shown.format, shown.size) == ("JPEG", (100, 150))
    assert (response.headers["x-image-width"], response.headers["x-image-height"]) == ("200", "300")
    assert client_of(empty).post("/preview", content=b"junk").status_code == 422
