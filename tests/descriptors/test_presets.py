import pytest

from cbir_faiss.descriptors.presets import WEIGHTS, built_in_weights, text_descriptor
from cbir_faiss.descriptors.registry import DEFAULT_BUILD

DEFAULTS = {name: name for name in DEFAULT_BUILD}


def test_a_default_index_has_every_preset_but_meaning():
    assert built_in_weights(DEFAULTS) == WEIGHTS
    assert text_descriptor(DEFAULTS) is None


@pytest.mark.parametrize(
    ("embeddings", "chosen"),
    [
        ({"quick": "embedding-small"}, "quick"),
        ({"quick": "embedding-small", "words": "embedding-text"}, "words"),
        ({"quick": "embedding-small", "words": "embedding-text", "z": "embedding", "y": "embedding"}, "y"),
        ({"embedding": "vectors", "quick": "embedding-small"}, "quick"),
    ],
)
def test_meaning_is_mostly_the_best_embedding_whatever_its_name(embeddings, chosen):
    weights = built_in_weights(DEFAULTS | embeddings)["meaning"]
    assert weights.keys() == {chosen, *WEIGHTS["similar"]}
    assert weights[chosen] > sum(WEIGHTS["similar"].values())


def test_presets_use_only_what_the_index_has():
    types = {"words": "embedding-text", "fine-patterns": "fine-patterns"}
    named = {preset: set(weights) for preset, weights in built_in_weights(types).items()}
    assert named == {"similar": {"fine-patterns"}, "texture": {"fine-patterns"}, "meaning": set(types)}
    assert text_descriptor(types) == "words"
