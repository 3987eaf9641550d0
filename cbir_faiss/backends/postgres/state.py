"""The one row that describes a publication: its header, and its trained partitions."""

import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cbir_faiss.ann.projection import Projection
from cbir_faiss.backends.header import Header, fresh_name
from cbir_faiss.backends.postgres.connection import Address, Connection
from cbir_faiss.backends.postgres.schema import FORMAT, STATE
from cbir_faiss.cache import Cache
from cbir_faiss.errors import StorageError
from cbir_faiss.vectors.metrics.column import Column
from cbir_faiss.vectors.rows import RowFormat

if TYPE_CHECKING:
    from cbir_faiss.ann.partition import Partition


@dataclass
class SnapshotCache:
    """What all snapshots of one publication share."""

    format: int
    commit: str
    header: Header
    row_format: RowFormat
    budget: int
    """How many more images may be copied before the partitions are trained again."""
    groups: list[tuple[list[Column], bytes]] = field(default_factory=list)
    """The columns and the content of each partition, smallest first. Earlier formats have none that we can use."""
    projection: Projection | None = None
    """What format 1 has in place of partitions."""
    memo: dict[object, Any] = field(default_factory=dict)
    selections: Cache[str, dict[object, Any]] = field(default_factory=lambda: Cache(64))

    def partition(self, part: int) -> "Partition":
        """Return a partition, with the lists that this process has fetched of it."""
        from cbir_faiss.ann.partition import Partition  # only here, so that other calls don't load FAISS

        if (Partition, part) not in self.memo:
            self.memo[Partition, part] = Partition(*self.groups[part])
        partition: Partition = self.memo[Partition, part]
        return partition


def read(connection: Connection, address: Address) -> SnapshotCache:
    """Return the publication that the connection's transaction sees."""
    [(found, commit, body, packed, budget, *_)] = connection.execute(f"SELECT * FROM {STATE}", binary=True)
    if found > FORMAT:
        raise StorageError(f"{address} has format {found}, which is newer than this release. Upgrade cbir-faiss.")
    header = Header.model_validate_json(body)
    cache = SnapshotCache(found, commit, header, RowFormat(header.specs), budget)
    arrays, columns = np.load(io.BytesIO(packed)) if packed else {}, cache.row_format.columns
    if found == 1 and arrays:
        cache.projection = Projection([column for name, column in columns.items() if name in arrays], dict(arrays))
    elif found == FORMAT:
        cache.groups = [([columns[name] for name in key.split(",")[:-1]], arrays[key].tobytes()) for key in arrays]
    return cache


def write(connection: Connection, header: Header, partitions: "list[Partition]", budget: int) -> None:
    """Replace the row, under a new commit name."""
    arrays: dict[str, Any] = {
        # The last comma keeps a descriptor's name from being taken for an option of `savez`.
        "".join(f"{column.name}," for column in each.columns): np.frombuffer(each.content, np.uint8)
        for each in partitions
    }
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    connection.execute(f"DELETE FROM {STATE}")
    connection.execute(
        f"INSERT INTO {STATE} VALUES (%s, %s, %s, %s, %s)",
        [FORMAT, fresh_name(), header.model_dump_json(), packed.getvalue(), budget],
    )
