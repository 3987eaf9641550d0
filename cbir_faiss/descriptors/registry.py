"""Every built-in type of descriptor, by name."""

from cbir_faiss.descriptors import kdeh, texture
from cbir_faiss.descriptors.base import Descriptor

TYPES: dict[str, type[Descriptor]] = {
    "kdeh-rg": kdeh.KdehRg,
    "kdeh-hue": kdeh.KdehHue,
    "kdeh-hsv": kdeh.KdehHsv,
    "patterns": texture.Patterns,
    "edge-layout": texture.EdgeLayout,
}

DEFAULT_BUILD: tuple[str, ...] = tuple(TYPES)
