"""What only some indexes can do: search by words, and match."""

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys

from cbir_faiss import Index
from cbir_faiss.descriptors.embedding.descriptor import TextEmbedding
from tests.page.person import eventually
from tests.page.site import Site
from tests.support import SMALL, picture

WORDS = {"red": [1, 0, 0], "blue": [0, 0, 1]}


@pytest.fixture
def tiny_model(monkeypatch):
    """In place of a network: a picture means its mean color, and a word the color that it names."""

    def unit(vector):
        return np.asarray(vector / np.linalg.norm(vector), np.float32)

    monkeypatch.setattr(TextEmbedding, "pinned", lambda self: self.model_copy(update={"dimensions": 3}))
    monkeypatch.setattr(TextEmbedding, "describe_many", lambda _, many: [unit(each.rgb.mean((0, 1))) for each in many])
    monkeypatch.setattr(TextEmbedding, "describe_text", lambda _, text: unit(WORDS[text]))


def test_an_index_offers_only_what_it_can_do(person):
    person.opens("?id=f0/0.png")
    person.sees_results(id="f0/0.png")
    assert person.all(".words, .modes") == []
    assert list(person.shares("#aspects")) == ["Color", "Texture", "Shape"]


def test_words_and_meaning(visitor, tiny_model, tmp_path):
    with Index.create(tmp_path / "index", descriptors=["chroma", "embedding-text"]) as index:
        for number in range(8):
            index.add(str(number), picture(number))
        with Site(index) as site:
            person = visitor(site)
            person.opens()
            person.types("Search in words", "red" + Keys.ENTER)
            first, *_ = person.sees_results(text="red")
            person.clicks(f"More like {first}")
            person.sees_results(text="red", relevant=[first])
            person.types("Search in words", Keys.BACKSPACE * 3 + "blue" + Keys.ENTER)
            person.sees_results(text="blue")
            person.clicks(f"Search from {first}")
            person.sees_results(id=first, preset="meaning")
            assert person.shares("#aspects") == {"Color": 6, "Meaning": 94}
            assert person.all(".words input", "each.value") == [""]
            person.browser.back()
            person.sees_results(text="blue")
            assert person.all(".words input", "each.value") == ["blue"]


def test_a_match_is_outlined_in_both_pictures(visitor, tmp_path):
    def scene(seed):
        return np.vstack([np.hstack([picture(seed * 100 + row * 5 + each) for each in range(5)]) for row in range(5)])

    def bounds(selector):
        [points] = person.all(f"{selector} polygon", "[...each.points].map(({ x, y }) => [x, y])")
        return [*np.min(points, 0), *np.max(points, 0)]

    Image.fromarray(scene(1)[40:280, 120:440]).save(tmp_path / "crop.png")
    with Index.create(tmp_path / "index", descriptors=[*SMALL, "keypoints"]) as index:
        for seed in range(3):
            index.add(f"scene{seed}", scene(seed), {"width": 7, "height": 9})
        with Site(index) as site:
            person = visitor(site)
            person.opens()
            person.uploads(tmp_path / "crop.png")
            person.clicks("The same picture")
            eventually(person.results, ["scene1"])
            assert person.element("#results .outline").get_dom_attribute("viewBox") == "0 0 480 320"
            person.clicks("View scene1")
            eventually(lambda: len(person.all("#viewer polygon")), 2)
            assert bounds(".stage") == pytest.approx([120, 40, 440, 280], abs=6)
            assert bounds("#why") == pytest.approx([0, 0, 320, 240], abs=6)
            person.clicks("Find pictures like this")
            person.sees_results(id="scene1")
            assert sorted(person.shares("#descriptors")) == SMALL  # keypoints take no weight
            person.clicks("The same picture")
            person.reads("#ending", "No match")


def test_supplied_vectors_rank_from_an_id(visitor, empty):
    ids = ["a", "b", "c"]
    for number, id in enumerate(ids):
        empty.add(id, picture(number))
    empty.add_vectors("mine", np.array([[1, 0], [0, 1], [1, 0.1]]), ids, metric="cosine")
    with Site(empty) as site:
        person = visitor(site)
        person.opens("?id=a")
        person.clicks("Fine-tune")
        person.types("mine", Keys.END)
        eventually(lambda: person.asked("weights"), {"mine": 100})
        person.sees_results(id="a", weights={"mine": 1})
