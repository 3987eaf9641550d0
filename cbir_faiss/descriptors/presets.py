"""Named weights over the descriptors of a default build."""

WEIGHTS: dict[str, dict[str, float]] = {
    "similar": {
        "chroma": 1,
        "subject-color": 1,
        "surround-color": 1,
        "color-edges": 1,
        "fine-patterns": 1,
        "coarse-patterns": 1,
        "edge-layout": 2,
    },
    "color": {"kdeh-hsv": 2, "kdeh-rg": 1},
    "texture": {"fine-patterns": 1, "coarse-patterns": 1},
    "shape": {"edge-layout": 1},
    "copies": {"copy-color": 1, "copy-structure": 1},
}
