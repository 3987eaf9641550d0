"""A full check of an index's files."""

from collections import Counter
from typing import NamedTuple

from cbir_faiss.backends import filters
from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.entry import checksum
from cbir_faiss.backends.folder.snapshot import FolderSnapshot, read_origin
from cbir_faiss.backends.interface import Record
from cbir_faiss.errors import DamagedIndexError


class Verification(NamedTuple):
    problems: list[str]
    """Empty if the index is sound."""
    damaged_ids: list[str]
    rebuilt: list[str]
    """FAISS files that were lost or damaged, and have been made again."""


def verify(snapshot: FolderSnapshot) -> Verification:
    connection, cache = snapshot.connection, snapshot.cache
    problems = [f"{catalog.CATALOG}: {line}" for (line,) in connection.execute("PRAGMA integrity_check(5)")]
    if problems != [f"{catalog.CATALOG}: ok"]:
        return Verification(problems, [], [])
    problems, damaged_ids, count = [], [], 0
    # Sums of hashes compare the filter tables with the metadata, without holding either.
    expected: Counter[str] = Counter()
    select = f"SELECT slot, checksum, prefix, {catalog.RECORD} FROM images"
    for serial, stored, prefix, *fields in connection.execute(select):
        record = Record(*fields)
        count += 1
        row = cache.live_row(serial)
        if row is None or checksum(record, row) != stored or not _has_origin(snapshot, record.id, prefix):
            damaged_ids.append(record.id)
            continue
        for table, key, value in filters.attributes(record):
            expected[table] += hash((key, value, serial))
    if damaged_ids:
        problems.append(f"{len(damaged_ids)} of {count} entries are altered")
    elif any(
        sum(map(hash, connection.execute(f"SELECT * FROM {table}"))) != expected[table]
        for table in filters.TABLES
        if table != "gaps"
    ):
        problems.append("the filter tables don't match the metadata")
    if dict(connection.execute("SELECT key, count(*) FROM gaps GROUP BY key")) != snapshot.missing:
        problems.append("the list of missing vectors is altered")
    if count != snapshot.total:
        problems.append(f"the catalog lists {count} images, not {snapshot.total}")
    return Verification(problems, damaged_ids, cache.ann.repair() if cache.ann and not problems else [])


def _has_origin(snapshot: FolderSnapshot, id: str, prefix: str | None) -> bool:
    if prefix is not None:
        return prefix in snapshot.cache.header.folders
    try:
        read_origin(snapshot.connection, snapshot.cache.folder, id)
    except DamagedIndexError:
        return False
    return True
