"""Named weights over the descriptors of a default build."""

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
