"""Named weights over the descriptors of a default build."""

WEIGHTS: dict[str, dict[str, float]] = {
    "similar": {"kdeh-hsv": 2, "patterns": 3, "edge-layout": 3},
    "color": {"kdeh-hsv": 2, "kdeh-rg": 1},
    "texture": {"patterns": 1},
    "shape": {"edge-layout": 1},
    "copies": {"kdeh-rg": 1, "kdeh-hue": 1},
}
