"""The built-in presets: named weights over descriptors."""

from collections.abc import Iterable, Mapping

WEIGHTS: dict[str, dict[str, float]] = {
    "similar": {
        "chroma": 1,
        "subject-color": 1,
        "surround-color": 0.5,
        "color-edges": 1.5,
        "fine-patterns": 0.75,
        "coarse-patterns": 1.25,
        "edge-layout": 2,
        "kdeh-hsv": 0.25,
    },
    "color": {"kdeh-hsv": 1, "chroma": 3, "subject-color": 3, "surround-color": 3},
    "texture": {"fine-patterns": 1, "coarse-patterns": 1},
    "shape": {"edge-layout": 5, "coarse-patterns": 4, "kdeh-edge": 1},
    "copies": {"copy-color": 1, "copy-structure": 1.5},
}

MEANING = "meaning"
TEXT_TYPE = "embedding-text"
# The `meaning` preset is `similar` and one embedding. These are the types, the preferred one first, each with its
# weight. SigLIP's is higher because its distances vary less.
EMBEDDING_TYPES: dict[str, float] = {"embedding": 10, TEXT_TYPE: 16, "embedding-small": 10}


def built_in_weights(types: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """Return the weights of each built-in preset that applies to an index.

    Args:
        types: The type of each of the index's descriptors, by name.

    Returns:
        Weights by preset name, over the descriptors that the index has. A preset that would have none is
        left out, and so is `meaning` where there is no embedding.
    """
    presets = {
        preset: {name: weight for name, weight in weights.items() if name in types}
        for preset, weights in WEIGHTS.items()
    }
    if embedding := _first_of(EMBEDDING_TYPES, types):
        presets[MEANING] = {embedding: EMBEDDING_TYPES[types[embedding]], **presets["similar"]}
    return {preset: weights for preset, weights in presets.items() if weights}


def text_descriptor(types: Mapping[str, str]) -> str | None:
    """Return the name of the descriptor that answers a search by text, or None if the index has none."""
    return _first_of([TEXT_TYPE], types)


def _first_of(wanted: Iterable[str], types: Mapping[str, str]) -> str | None:
    """Return the name of a descriptor of the earliest `wanted` type. Among several, the first name wins."""
    return next((name for kind in wanted for name in sorted(types) if types[name] == kind), None)
