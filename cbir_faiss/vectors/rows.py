"""An image's vectors, packed into one row of uint16 values."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from cbir_faiss.errors import InputError, quoted
from cbir_faiss.vectors.arrays import Features, Floats, Rows
from cbir_faiss.vectors.metrics.best_pair import BestPair
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.cosine import Cosine
from cbir_faiss.vectors.metrics.euclidean import Euclidean
from cbir_faiss.vectors.metrics.intersection import Histograms, Intersection, split_histograms
from cbir_faiss.vectors.metrics.keypoints import KeypointColumn
from cbir_faiss.vectors.spec import Spec

_KINDS: list[type[Column]] = [Intersection, Euclidean, Cosine, BestPair, KeypointColumn]
METRICS = {kind.metric: kind for kind in _KINDS}


class RowFormat:
    """The columns of a row, in the order of `specs`."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self.specs = dict(specs)
        self.columns: dict[str, Column] = {}
        self.width = 0
        for name, spec in specs.items():
            self.columns[name] = METRICS[spec.metric](name, self.width, spec.size, spec.pieces)
            self.width = self.columns[name].stop

    def column(self, name: str) -> Column:
        if name not in self.columns:
            held = ", ".join(sorted(self.columns))
            raise InputError(f"no descriptor named {quoted(name)} in this index. It has: {held}.")
        return self.columns[name]

    def pack(self, features: Features, names: tuple[str, ...]) -> Rows:
        """Return a row that holds the named features, and zeros elsewhere."""
        row = np.zeros(self.width, np.uint16)
        for packer in _packers(self, names):
            row[packer.start : packer.stop] = packer.pack(features)
        return row

    def unpack(self, row: Rows, names: Iterable[str]) -> dict[str, Floats]:
        columns = (self.columns[name] for name in names)
        return {column.name: column.unpack(column.of(row)) for column in columns}

    def copy(self, names: Iterable[str], source: "RowFormat", rows: Rows, into: Rows) -> None:
        """Copy the named columns from `rows`, which have the format `source`."""
        for name in names:
            self.columns[name].of(into)[...] = source.columns[name].of(rows)


@lru_cache(maxsize=512)
def _packers(row_format: RowFormat, names: tuple[str, ...]) -> list[Histograms | Column]:
    runs, others = split_histograms([row_format.column(name) for name in names])
    return [*runs, *others]
