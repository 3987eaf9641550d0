"""The images of a folder's snapshot that a query may return, as a mask over the slots."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from cbir_faiss.ann.interface import Allowed
from cbir_faiss.backends.folder.ann_files import AnnFiles
from cbir_faiss.backends.folder.coarse_copies import CoarseCopies
from cbir_faiss.backends.interface import Selection
from cbir_faiss.vectors.arrays import Doubles, Floats, Mask, Rows, Slots
from cbir_faiss.vectors.coarse import Bounds, CoarseCopy, Shares
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.metrics.intersection import Intersection


class FolderSelection(Selection):
    def __init__(
        self, mask: Mask, rows: Rows, ann: AnnFiles | None, copies: CoarseCopies, notes: tuple[str, ...]
    ) -> None:
        self.count, self.notes = int(np.count_nonzero(mask)), notes
        self._mask, self._ann, self._copies = mask, ann, copies
        self._covered = ann.header.covered if ann else 0
        self.has_cosines = bool(ann and ann.header.cosines)
        self._indexed_rows = rows[: self._covered]

    @cached_property
    def slots(self) -> Slots:
        return self._mask.nonzero()[0]

    @cached_property
    def unindexed(self) -> Slots:
        return self._mask[self._covered :].nonzero()[0] + self._covered

    @cached_property
    def _allowed(self) -> Allowed:
        indexed = self._mask[: self._covered]
        return Allowed(None if indexed.all() else np.packbits(indexed, bitorder="little"), self.count)

    def holds(self, slots: Slots) -> Mask:
        return self._mask[slots]

    def candidates(self, weights: Mapping[str, float], queries: Rows, size: int) -> Iterable[Slots]:
        assert self._ann  # without FAISS files, every slot is unindexed and nobody asks
        return self._ann.holding(weights).candidates(weights, queries, size, self._allowed)

    def lower_bounds(self, column: Column, query: Rows, components: Doubles | None) -> Floats | None:
        if isinstance(column, Intersection) and components is not None:
            coarse = self.coarse_bounds(((column, tuple(components.tolist())),), query)
            return coarse.lower if coarse else None
        if not self._ann or column.index_kind != "flat":
            return None
        bounds = self._ann.holding([column.name]).lower_bounds(query, components, len(self._mask))
        return bounds if self.count == len(bounds) else bounds[self.slots]

    def coarse_bounds(self, shares: Shares, query: Rows) -> Bounds | None:
        # A scan covers every row, at about a tenth of the cost of reading each.
        bounds = self._copies.scan(shares, self._indexed_rows, query) if 10 * self.count > self._covered > 0 else None
        if bounds is None or self.count == self._covered == len(self._mask):
            return bounds
        lower = np.append(bounds.lower, np.zeros(len(self._mask) - self._covered, np.float32))
        return bounds._replace(lower=lower[self.slots])

    def coarse_copy(self, shares: Shares, reads: int) -> CoarseCopy | None:
        return self._copies.get(shares, self._indexed_rows, reads)
