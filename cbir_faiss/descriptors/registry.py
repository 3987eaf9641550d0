"""Every built-in type of descriptor, by name."""

from cbir_faiss.descriptors import (
    color,
    copies,
    edge_layout,
    edges,
    embedding,
    kdeh,
    keypoints,
    moments,
    objects,
    radii,
    texture,
)
from cbir_faiss.descriptors.base import Descriptor

_DEFAULT: dict[str, type[Descriptor]] = {
    "moments-a": moments.MomentsA,
    "moments-b": moments.MomentsB,
    "kdeh-rg": kdeh.KdehRg,
    "kdeh-hue": kdeh.KdehHue,
    "kdeh-hsv": kdeh.KdehHsv,
    "kdeh-edge": edges.KdehEdge,
    "chroma": color.Chroma,
    "subject-color": color.SubjectColor,
    "surround-color": color.SurroundColor,
    "color-edges": color.ColorEdges,
    "fine-patterns": texture.FinePatterns,
    "coarse-patterns": texture.CoarsePatterns,
    "edge-layout": edge_layout.EdgeLayout,
    "copy-color": copies.CopyColor,
    "copy-structure": copies.CopyStructure,
}

TYPES: dict[str, type[Descriptor]] = {
    **_DEFAULT,
    "kdeh-radii": radii.KdehRadii,
    "kdeh-rays": radii.KdehRays,
    "objects": objects.Objects,
    "keypoints": keypoints.Keypoints,
    "embedding": embedding.Embedding,
    "embedding-small": embedding.SmallEmbedding,
    "embedding-text": embedding.TextEmbedding,
}

DEFAULT_BUILD: tuple[str, ...] = tuple(_DEFAULT)
