"""Recognizing a picture whose file has other bytes now, by the descriptors that find copies."""

import numpy as np

from cbir_faiss.backends.folder.entry import Entry, digest
from cbir_faiss.backends.folder.retained import Retained
from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.text import composed
from cbir_faiss.vectors.rows import RowFormat

COPY_WEIGHTS = WEIGHTS["copies"]
SAME_PICTURE = 0.03  # the distance, by those weights, within which a picture counts as only saved again


def appearance(row_format: RowFormat, entry: Entry) -> bytes | None:
    """Return a hash of the image's file name, size and features, which editing the file's tags doesn't change.

    It is None if the image lacks those features.
    """
    if not _is_comparable(row_format, entry):
        return None
    name = composed(entry.record.id).rpartition("/")[2]
    features = b"".join(row_format.columns[each].of(entry.row).tobytes() for each in COPY_WEIGHTS)
    return digest(f"{name}\0{entry.record.width}\0{entry.record.height}\0".encode() + features)


def resembles(row_format: RowFormat, entry: Entry, retained: Retained) -> bool:
    """Tell whether the image is the retained picture, perhaps resized or compressed again."""
    if not _is_comparable(row_format, entry):
        return False
    total = 0.0
    for name, weight in COPY_WEIGHTS.items():
        column = row_format.columns[name]
        before, now = np.frombuffer(retained.vectors.get(name, b""), np.uint16), column.of(entry.row)
        if len(before) != len(now):  # it lacked the descriptor, or had other options
            return False
        total += weight * column.distances(before[None], now)[0]
    return total <= SAME_PICTURE * sum(COPY_WEIGHTS.values())


def _is_comparable(row_format: RowFormat, entry: Entry) -> bool:
    return all(name in row_format.specs and name not in entry.gaps for name in COPY_WEIGHTS)
