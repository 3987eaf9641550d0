"""An index as bytes: FAISS's own, then the other arrays as .npz, then the length of the first part."""

import io
from collections.abc import Sequence

import faiss
import numpy as np

from cbir_faiss.ann.groups import index_class
from cbir_faiss.ann.interface import AnnIndex
from cbir_faiss.vectors.metrics.column import Column

LENGTH_BYTES = 8


def serialize(index: AnnIndex) -> list[memoryview]:
    inner, arrays = index.freeze()
    body, others = faiss.serialize_index(inner).data, io.BytesIO()
    np.savez(others, allow_pickle=False, **arrays)
    return [body, others.getbuffer(), memoryview(len(body).to_bytes(LENGTH_BYTES))]


def deserialize(columns: Sequence[Column], content: memoryview) -> AnnIndex:
    """Return an index that searches `content` in place, so that processes share a mapped file's pages."""
    length = int.from_bytes(content[-LENGTH_BYTES:])
    body = np.frombuffer(content, np.uint8, length)
    inner = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(body), length))
    inner.referenced_objects = [body]
    with np.load(io.BytesIO(content[length:-LENGTH_BYTES])) as arrays:
        return index_class(columns[0]).restore(columns, inner, dict(arrays))
