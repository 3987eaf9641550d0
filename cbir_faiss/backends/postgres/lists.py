"""The table of IVF lists. A row is a whole list, which the server reads far faster than a row for each image."""

from collections.abc import Callable, Iterator
from tempfile import TemporaryFile

import numpy as np

from cbir_faiss.ann.partition import Partition, StoredList, slots_of
from cbir_faiss.backends.postgres.connection import Connection
from cbir_faiss.backends.postgres.statements import copy, execute
from cbir_faiss.vectors.arrays import Rows, Slots, batches, is_among

ROWS_AT_ONCE, LISTS_AT_ONCE = 4096, 64


def fetch(connection: Connection, part: int, numbers: list[int]) -> list[StoredList]:
    """Return those lists of a partition that have these numbers and aren't empty."""
    select = "SELECT list, slots, codes FROM ivf_lists WHERE part = %s AND list = ANY(%s::integer[])"
    return list(map(StoredList._make, execute(connection, select, [part, numbers]).fetchall()))


def change(
    connection: Connection, part: int, partition: Partition, removed: Slots, added: Slots, read: Callable[[Slots], Rows]
) -> None:
    """Rewrite the lists that lose or gain slots. `read` gives the rows at some positions of `added`."""
    with TemporaryFile() as file:  # the codes of a large index may not fit in memory
        assigned = [np.empty(0, np.int64)]
        for some in batches(np.arange(len(added)), ROWS_AT_ONCE):
            some_lists, some_codes = partition.encode(read(some))
            assigned.append(some_lists)
            file.write(some_codes.tobytes())
        file.flush()
        shape = len(added), partition.code_size
        codes = np.memmap(file, np.uint8, "r", shape=shape) if len(added) else np.empty(shape, np.uint8)
        lists = np.concatenate(assigned)
        order = np.lexsort((added, lists))
        lists = lists[order]

        def changed(numbers: list[int], earlier: dict[int, StoredList]) -> Iterator[StoredList]:
            for number in numbers:
                old_slots, old_codes = partition.unpack(earlier.get(number, StoredList(number, b"", b"")))
                kept, new = ~is_among(old_slots, removed), order[slice(*lists.searchsorted([number, number + 1]))]
                if len(slots := np.concatenate([old_slots[kept], added[new]])):
                    yield partition.pack(number, slots, np.concatenate([old_codes[kept], codes[new]]))

        delete = "DELETE FROM ivf_lists WHERE part = %s AND list = ANY(%s::integer[]) RETURNING list, slots, codes"
        for some in batches(np.union1d(lists, _holding(connection, part, removed)), LISTS_AT_ONCE):
            earlier = {row[0]: StoredList(*row) for row in execute(connection, delete, [part, some.tolist()])}
            rows = ((part, *stored) for stored in changed(some.tolist(), earlier))
            copy(connection, "ivf_lists", ["int4", "int4", "bytea", "bytea"], rows)


def _holding(connection: Connection, part: int, slots: Slots) -> Slots:
    """Return the numbers of the lists that hold any of some sorted slots."""
    select = "SELECT list, slots FROM ivf_lists WHERE part = %s"
    rows = connection.cursor().stream(select, [part], binary=True) if len(slots) else ()
    return np.array([number for number, packed in rows if is_among(slots_of(packed), slots).any()], np.int64)
