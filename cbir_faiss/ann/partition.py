"""A fast-scan index whose IVF lists are stored elsewhere, such as in a database, and fetched as queries need them."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

import faiss
import numpy as np
from numpy.typing import NDArray

from cbir_faiss.ann import groups, ivf
from cbir_faiss.ann.fast_scan import FastScanIndex, count_lists
from cbir_faiss.ann.interface import Allowed
from cbir_faiss.ann.serialization import deserialize, serialize
from cbir_faiss.errors import DamagedIndexError
from cbir_faiss.vectors.arrays import Rows, Slots
from cbir_faiss.vectors.metrics.column import Column

MOST_BYTES = 256 * 2**20  # of one partition's lists, which a process keeps

Codes: TypeAlias = NDArray[np.uint8]


class StoredList(NamedTuple):
    number: int
    slots: bytes
    """Little-endian 64-bit numbers, padded with −1 to whole blocks."""
    blocks: bytes
    """The codes, as FAISS lays them out for scanning."""


Fetch: TypeAlias = Callable[[list[int]], Iterable[StoredList]]


class Partition:
    """The trained index of one group of descriptors. Threads can share one."""

    def __init__(self, columns: Sequence[Column], content: bytes) -> None:
        """`content` is the attribute of that name of a trained partition."""
        self.columns, self.content = columns, content
        self._held = _Held(columns, content)
        self.code_size: int = self._held.ann.index.code_size

    @classmethod
    def train(cls, columns: Sequence[Column], read: Callable[[Slots], Rows], total: int) -> Self:
        """Return a partition that suits `total` images. `read` gives the rows of some of them, numbered from 0."""
        lists = count_lists(total) if total >= groups.LARGE else 1  # a small collection is scanned whole
        return cls(columns, b"".join(serialize(FastScanIndex.with_lists(columns, read, np.arange(total), lists))))

    def encode(self, rows: Rows) -> tuple[NDArray[np.int64], Codes]:
        """Return each row's list and code."""
        index, lifted = self._held.ann.index, self._held.ann.lifted(rows)
        return ivf.nearest_centroid(index).assign(lifted, 1).ravel(), index.pq.compute_codes(lifted)

    def pack(self, number: int, slots: Slots, codes: Codes) -> StoredList:
        """Return a list of these slots and codes, to store."""
        packer = self._held.ann.index.get_CodePacker()
        padding = -len(slots) % packer.nvec
        blocks = _by_block(packer.pack_all, np.pad(codes, ((0, padding), (0, 0))), packer.block_size)
        padded = np.pad(slots, (0, padding), constant_values=-1)
        return StoredList(number, padded.astype("<i8").tobytes(), blocks.tobytes())

    def unpack(self, stored: StoredList) -> tuple[Slots, Codes]:
        """Undo `pack`."""
        packer, slots = self._held.ann.index.get_CodePacker(), slots_of(stored.slots)
        codes = _by_block(packer.unpack_all, np.frombuffer(stored.blocks, np.uint8), packer.block_size)
        return slots, codes.reshape(-1, packer.code_size)[: len(slots)]

    def candidates(self, weights: Mapping[str, float], query: Rows, size: int, total: int, fetch: Fetch) -> Slots:
        """Return up to `size` likely neighbors of the query row among all `total` images, best first."""
        if self._held.bytes > MOST_BYTES:
            self._held = _Held(self.columns, self.content)  # searches that are under way keep the earlier one
        held, everything = self._held, Allowed(None, total)
        lists = held.ann.nearest_lists(weights, query, size, everything)
        if missing := lists[~held.has[lists]].tolist():
            held.add(missing, fetch(missing))
        [found] = held.ann.candidates(weights, query[None], size, everything)
        return found


class _Held:
    """The index with the lists that were fetched so far. FAISS may search some lists while others are filled."""

    def __init__(self, columns: Sequence[Column], content: bytes) -> None:
        ann = deserialize(columns, memoryview(content))
        assert isinstance(ann, FastScanIndex)
        ivf.freeze(ann.index)  # which gives it lists in its own memory
        self.ann, self.has, self.bytes = ann, np.zeros(ann.index.nlist, bool), 0
        self._adding = threading.Lock()

    def add(self, numbers: list[int], stored: Iterable[StoredList]) -> None:
        """Take the lists with these numbers, of which the empty ones aren't `stored`."""
        for number, packed_slots, packed_codes in stored:
            slots, codes = np.frombuffer(packed_slots, "<i8").astype(np.int64), np.frombuffer(packed_codes, np.uint8)
            if len(codes) != len(slots) * self.ann.index.code_size:  # FAISS would read past their end
                raise DamagedIndexError(f"the published index is damaged: its IVF list {number} is cut off.")
            with self._adding:
                if not self.has[number]:
                    self.ann.index.invlists.add_entries(number, len(slots), *map(faiss.swig_ptr, (slots, codes)))
                    self.has[number] = True
                    self.bytes += slots.nbytes + codes.nbytes
        self.has[numbers] = True


def slots_of(packed: bytes) -> Slots:
    """Return the slots of a `StoredList`, without the padding."""
    slots = np.frombuffer(packed, "<i8").astype(np.int64)
    return slots[slots >= 0]


def _by_block(convert: Callable[[object, object], None], source: Codes, block_size: int) -> Codes:
    blocks = source.reshape(-1, block_size)
    converted = np.zeros_like(blocks)
    for block, into in zip(blocks, converted, strict=True):
        convert(faiss.swig_ptr(block), faiss.swig_ptr(into))
    return converted
