"""The one row that describes a publication: its header, and how its points were made."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbir_faiss.ann.partition import Partition
from cbir_faiss.ann.projection import Projection
from cbir_faiss.backends.header import Header, fresh_name
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.backends.postgres.schema import FORMAT, STATE
from cbir_faiss.cache import Cache
from cbir_faiss.errors import StorageError
from cbir_faiss.vectors.rows import RowFormat


@dataclass
class SnapshotCache:
    """What all snapshots of one publication share."""

    format: int
    commit: str
    header: Header
    row_format: RowFormat
    budget: int
    """How many more images may be copied before the partitions are trained again."""
    partitions: list[Partition] = field(default_factory=list)
    """One for each group of descriptors, smallest group first."""
    projection: Projection | None = None
    """What format 1 has in place of partitions."""
    memo: dict[object, Any] = field(default_factory=dict)
    selections: Cache[str, dict[object, Any]] = field(default_factory=lambda: Cache(64))


def read(connection: Connection, address: Address) -> SnapshotCache:
    """Return the publication that the connection's transaction sees."""
    [(found, commit, body, packed, budget, *_)] = connection.execute(f"SELECT * FROM {STATE}", binary=True)
    if found > FORMAT:
        raise StorageError(f"{address} has format {found}, which is newer than this release. Upgrade cbir-faiss.")
    header = Header.model_validate_json(body)
    cache = SnapshotCache(found, commit, header, RowFormat(header.specs), budget)
    arrays = dict(np.load(io.BytesIO(packed))) if packed else {}
    columns = cache.row_format.columns.values()
    if found == 1 and arrays:
        cache.projection = Projection([column for column in columns if column.name in arrays], arrays)
        return cache
    by_partition: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        number, _, name = key.partition("/")
        by_partition.setdefault(number, {})[name] = array
    for own in by_partition.values():
        cache.partitions.append(Partition([column for column in columns if column.name in own], own))
    return cache


def write(connection: Connection, header: Header, partitions: list[Partition], budget: int) -> None:
    """Replace the row, under a new commit name."""
    arrays = {
        f"{number}/{name}": array for number, each in enumerate(partitions) for name, array in each.arrays.items()
    }
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    connection.execute(f"DELETE FROM {STATE}")
    connection.execute(
        f"INSERT INTO {STATE} VALUES (%s, %s, %s, %s, %s)",
        [FORMAT, fresh_name(), header.model_dump_json(), packed.getvalue(), budget],
    )


def list_numbers(partitions: list[Partition]) -> list[range]:
    """Return the numbers of each partition's lists in the table `ivf_points`, which they all share."""
    stops = np.cumsum([partition.lists for partition in partitions]).tolist()
    return [range(stop - partition.lists, stop) for partition, stop in zip(partitions, stops, strict=True)]
