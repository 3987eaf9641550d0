"""Descriptors that run a pretrained network. They need the `embed` extra.

`descriptor` holds their options, and is all that the rest of the package uses. It sends the work to `jobs`,
in the process that `process` keeps. Only `jobs` imports torch, `mobilenet` and `transformers_model`.
"""

from cbir_faiss.descriptors.embedding.descriptor import Embedding, SmallEmbedding, TextEmbedding

__all__ = ["Embedding", "SmallEmbedding", "TextEmbedding"]
