"""Pretrained models: each one's own recipe, words, downloads, and indexes made by 0.2.0."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cbir_faiss import CbirError, Index, InputError
from cbir_faiss.backends.folder.store import Store
from cbir_faiss.descriptors.embedding import Embedding, SmallEmbedding, TextEmbedding, process
from cbir_faiss.descriptors.embedding.checkpoint import locate, pin
from cbir_faiss.descriptors.embedding.process import run_apart, stop_model_process
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.images.decode import decode
from cbir_faiss.processes import start_pool
from cbir_faiss.vectors.spec import Spec
from tests.descriptors import tiny_models
from tests.descriptors.tiny_models import SIDE
from tests.support import picture, save

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason='needs the "embed" extra')

SQUARE = picture(1, size=(SIDE, SIDE))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    run_apart(tiny_models.save_all, root)
    return root


@pytest.fixture(scope="module")
def small():
    try:
        return SmallEmbedding().pinned()
    except InputError as error:
        if "can't download" in str(error):
            pytest.skip("needs the small model, from the Hugging Face Hub")
        raise


def embedding(folder, kind=Embedding, **options):
    return kind(model=str(folder), **options).pinned()


@pytest.mark.parametrize("name", ["swin", "vit", "resnet"])
def test_a_model_is_pooled_as_for_its_own_classifier(models, name):
    expected = run_apart(tiny_models.classifier_input, models / name, SQUARE)
    assert_allclose(embedding(models / name).describe(Picture(SQUARE)), expected, atol=1e-5)


@pytest.mark.parametrize("edge", [np.s_[:2], np.s_[-2:], np.s_[:, :4], np.s_[:, -4:]])
def test_the_edges_of_a_wide_picture_count(models, edge):
    plain = picture(1, size=(96, 32))
    marked = plain.copy()
    marked[edge] = 255 - marked[edge]
    first, second = embedding(models / "resnet").describe_many([Picture(plain), Picture(marked)])
    assert np.linalg.norm(first - second) > 1e-3


@pytest.mark.parametrize("name", ["vit", "siglip", "resnet"])
def test_the_input_size_is_an_option(models, name):
    own, larger = embedding(models / name), embedding(models / name, input_size=64)
    assert [(each.input_size, each.working_size) for each in (own, larger)] == [(32, 384), (64, 96)]
    assert np.linalg.norm(own.describe(Picture(SQUARE)) - larger.describe(Picture(SQUARE))) > 1e-3


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        (Embedding, "mae", "not repeatable"),
        (Embedding, "incomplete", "not repeatable"),
        (Embedding, "absent", "neither a folder nor a name"),
        (Embedding, ".", "can't load"),
        (TextEmbedding, "vit", "needs a model of images and text"),
        (SmallEmbedding, "vit", "runs only"),
    ],
)
def test_an_unusable_model_is_refused_in_one_line(models, kind, name, message):
    with pytest.raises(InputError, match=message) as refusal:
        embedding(models / name, kind)
    assert "\n" not in str(refusal.value)


def test_words_and_pictures_get_the_model_s_own_vectors(models):
    descriptor = embedding(models / "siglip", TextEmbedding)
    text, image = run_apart(tiny_models.text_and_image_features, models / "siglip", ["a", "red", "bus"], SQUARE)
    assert_allclose(descriptor.describe(Picture(SQUARE)), image, atol=1e-5)
    assert_allclose(descriptor.describe_text("a red bus"), text, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [(" \n", "empty"), ("bus " * 9, "at most 8"), ("bus " * 10_000, "40,000 characters"), ("汽车", "no words")],
)
def test_text_that_the_model_can_t_read_is_refused(models, text, message):
    with pytest.raises(InputError, match=message):
        embedding(models / "siglip", TextEmbedding).describe_text(text)


def test_the_small_network_gives_what_timm_does(small):
    y, x = np.mgrid[:192, :192]
    chart = Picture(np.dstack([x, y, (x // 24 + y // 24) % 2 * 200]).astype(np.uint8))
    # From timm 1.1's pooled output, centered and at length 1.
    largest = {337: 0.2122, 163: 0.1419, 968: 0.1377, 786: 0.1164, 192: 0.116, 998: 0.1126}
    odd_shapes = [Picture(picture(1)[:height, :width]) for height in (1, 3, 64) for width in (1, 3, 96)]
    vectors = small.describe_many([*odd_shapes, chart])
    assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert_allclose(vectors[-1][list(largest)], list(largest.values()), atol=1e-4)
    assert_allclose(small.describe(chart), vectors[-1], atol=1e-5)


def test_only_queries_that_need_the_model_use_it(models, photos, tmp_path, monkeypatch):
    config = {"descriptors": {"embedding": {"model": str(models / "vit")}, "kdeh-hsv": {}}}
    index = Index.build(photos, tmp_path / "index", config=config)
    first, second = index.search(photos / "a/1.png", weights={"embedding": 2, "kdeh-hsv": 1}, k=2)
    assert first.id == "a/1.png" and first.distance < 1e-6 < second.parts["embedding"]
    assert "torch" not in sys.modules

    monkeypatch.setattr(process, "_pool", lambda: pytest.fail("the model was asked for"))
    assert index.search(id="a/1.png", weights={"embedding": 1})
    assert index.search(palette="red")
    assert index.search(photos / "a/1.png", preset="similar")
    assert Index.build(photos, tmp_path / "index").report.unchanged == len(index)


def test_words_search_alone_and_with_a_palette(models, photos, tmp_path):
    config = {"descriptors": {"words": {"type": "embedding-text", "model": str(models / "siglip")}, "kdeh-hsv": {}}}
    index = Index.build(photos, tmp_path / "index", config=config)
    text, _ = run_apart(tiny_models.text_and_image_features, models / "siglip", ["red", "bus"], SQUARE)
    distances = {id: 1 - index.features(id)["words"] @ text for id in index.ids()}
    assert [hit.id for hit in index.search(text="red bus", k=3)] == sorted(distances, key=distances.get)[:3]
    hit = index.search(text="red bus", palette="navy")[0]
    assert hit.parts.keys() == {"words", "kdeh-hsv"}
    assert hit.parts["words"] == pytest.approx(0.85 * distances[hit.id], abs=1e-5)


def test_a_model_that_has_changed_is_noticed(models, tmp_path):
    folder = shutil.copytree(models / "vit", tmp_path / "model")
    checkpoint = run_apart(pin, str(folder), None)
    with (folder / "config.json").open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match="has changed"):
        run_apart(locate, checkpoint)


def test_an_index_of_0_2_0_keeps_its_recipe_until_a_config_gives_an_input_size(models, tmp_path):
    folder, photos, path = models / "swin", tmp_path / "photos", tmp_path / "index"
    options = {"working_size": 384, **run_apart(pin, str(folder), None)._asdict(), "dimensions": 16}
    Store.create(path, {"embedding": Spec(type="embedding", size=16, metric="cosine", options=options)}).close()
    for number in range(2):
        photo = save(photos / f"{number}.png", number)
        index = Index.build(photos, path)
        old = run_apart(tiny_models.first_token_of_crop, folder, decode(photo, 384).pixels)
        assert (index.report.added, index.report.updated) == (1, 0)
        assert_allclose(index.features(photo.name)["embedding"], old, atol=1e-5)
        assert_allclose(index.extract(photo)["embedding"], old, atol=1e-5)

    config = {"descriptors": {"embedding": {"model": str(folder)}}}
    assert Index.build(photos, path, config=config).report.unchanged == 2
    config["descriptors"]["embedding"]["input_size"] = SIDE
    index = Index.build(photos, path, config=config)
    assert index.report.updated == 2
    assert np.linalg.norm(index.features("1.png")["embedding"] - old) > 0.1
    assert_allclose(index.features("1.png")["embedding"], index.extract(photo)["embedding"], atol=1e-5)


@pytest.mark.parametrize(
    ("absent", "message"), [(None, "Check its name and your connection"), ("torch", 'needs the "embed" extra')]
)
def test_without_the_model_or_the_extra_one_line_says_what_to_do(photos, tmp_path, absent, message):
    environment = os.environ | {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    environment.pop("HF_HUB_CACHE", None)
    if absent:
        (tmp_path / f"{absent}.py").write_text("raise ImportError")
        environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    arguments = ["build", photos, "-o", tmp_path / "index", "--descriptors", "embedding-small"]
    command = subprocess.run(
        [sys.executable, "-m", "cbir_faiss_cli", *arguments], env=environment, capture_output=True, text=True
    )
    [line] = command.stderr.splitlines()
    assert command.returncode and message in line and not (tmp_path / "index").exists()


def test_a_build_s_worker_runs_models_itself():
    with start_pool(1, {}) as pool:
        assert pool.submit(run_apart, os.getpid).result() == pool.submit(os.getpid).result()


def test_a_child_that_has_a_model_process_can_exit():
    child = multiprocessing.get_context("spawn").Process(target=run_apart, args=(os.getpid,))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_model_process_that_dies_or_is_stopped_is_replaced():  # last, as it takes the loaded models with it
    first = run_apart(os.getpid)
    with pytest.raises(CbirError, match="died"):
        run_apart(os.kill, first, signal.SIGKILL)
    second = run_apart(os.getpid)
    stop_model_process()
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)
    assert len({first, second, run_apart(os.getpid), os.getpid()}) == 4
