"""A full check of an index's files."""

from collections import Counter
from typing import NamedTuple

from cbir_faiss.backends.attributes import TABLES, attributes
from cbir_faiss.backends.folder import catalog, schema
from cbir_faiss.backends.folder.entry import checksum
from cbir_faiss.backends.folder.retained import RetainedTable
from cbir_faiss.backends.folder.snapshot import FolderSnapshot, read_origin
from cbir_faiss.backends.interface import Record
from cbir_faiss.errors import DamagedIndexError


class Verification(NamedTuple):
    """What `verify` found."""

    problems: list[str]
    """Empty if the index is sound."""
    damaged_ids: list[str]
    """The images whose entries fail their checksums."""
    rebuilt: list[str]
    """FAISS files that were lost or damaged, and have been made again."""


def verify(snapshot: FolderSnapshot) -> Verification:
    """Check the catalog's structure and every entry. If they are sound, rebuild any damaged FAISS files."""
    connection, cache = snapshot.connection, snapshot.cache
    findings = [line for (line,) in connection.execute("PRAGMA integrity_check(5)")]
    if findings != ["ok"]:
        return Verification([f"{catalog.CATALOG}: {line}" for line in findings], [], [])

    problems = []
    count, damaged_ids, hash_sums = _check_entries(snapshot)
    if damaged_ids:
        problems.append(f"{len(damaged_ids)} of {count} entries are altered")
    elif any(_hash_sum(snapshot, table) != hash_sums[table] for table in TABLES if table != "gaps"):
        problems.append("the filter tables don't match the metadata")
    if dict(connection.execute("SELECT key, count(*) FROM gaps GROUP BY key")) != snapshot.missing:
        problems.append("the list of missing vectors is altered")
    if count != snapshot.total:
        problems.append(f"the catalog lists {count} images, not {snapshot.total}")
    if schema.format_of(connection) >= 2 and (altered := RetainedTable(connection, cache.folder).count_altered()):
        problems.append(f"what is retained of {altered} vanished pictures is altered (purge discards it)")
    return Verification(problems, damaged_ids, cache.ann.repair() if cache.ann and not problems else [])


def _check_entries(snapshot: FolderSnapshot) -> tuple[int, list[str], Counter[str]]:
    """Return the number of entries, the ids of the altered ones, and the `_hash_sum` that each table should have."""
    count, damaged_ids, hash_sums = 0, [], Counter[str]()
    select = f"SELECT slot, checksum, prefix, {catalog.RECORD} FROM images"
    for serial, stored, prefix, *fields in snapshot.connection.execute(select):
        record, row = Record(*fields), snapshot.cache.live_row(serial)
        count += 1
        if row is None or checksum(record, row) != stored or not _has_origin(snapshot, record.id, prefix):
            damaged_ids.append(record.id)
            continue
        for table, key, value in attributes(record):
            hash_sums[table] += hash((key, value, serial))
    return count, damaged_ids, hash_sums


def _hash_sum(snapshot: FolderSnapshot, table: str) -> int:
    """Sums of hashes compare a filter table with the metadata, without holding either in memory."""
    return sum(map(hash, snapshot.connection.execute(f"SELECT * FROM {table}")))


def _has_origin(snapshot: FolderSnapshot, id: str, prefix: str | None) -> bool:
    if prefix is not None:
        return prefix in snapshot.cache.header.folders
    try:
        read_origin(snapshot.connection, snapshot.cache.folder, id)
    except DamagedIndexError:
        return False
    return True
