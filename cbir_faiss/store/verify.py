"""A full check of an index's files."""

from collections import Counter
from typing import NamedTuple

from cbir_faiss.errors import DamagedIndexError
from cbir_faiss.search.collection import Label
from cbir_faiss.store import catalog, filters
from cbir_faiss.store.entry import checksum
from cbir_faiss.store.reader import Reader, read_origin


class Verification(NamedTuple):
    problems: list[str]
    """Empty if the index is sound."""
    damaged_ids: list[str]
    rebuilt: list[str]
    """FAISS files that were lost or damaged, and have been made again."""


def verify(reader: Reader) -> Verification:
    connection, snapshot = reader.connection, reader.snapshot
    problems = [f"{catalog.CATALOG}: {line}" for (line,) in connection.execute("PRAGMA integrity_check(5)")]
    if problems != [f"{catalog.CATALOG}: ok"]:
        return Verification(problems, [], [])
    problems, damaged_ids, count = [], [], 0
    # Sums of hashes compare the filter tables with the metadata, without holding either.
    expected: Counter[str] = Counter()
    select = f"SELECT slot, checksum, prefix, {catalog.LABEL} FROM images"
    for slot, stored, prefix, *fields in connection.execute(select):
        label = Label(*fields)
        count += 1
        sound = 0 <= slot < len(snapshot.live) and snapshot.live[slot]
        if not (sound and checksum(label, snapshot.rows[slot]) == stored and _has_origin(reader, label.id, prefix)):
            damaged_ids.append(label.id)
            continue
        for table, key, value in filters.attributes(label):
            expected[table] += hash((key, value, slot))
    if damaged_ids:
        problems.append(f"{len(damaged_ids)} of {count} entries are altered")
    elif any(
        sum(map(hash, connection.execute(f"SELECT * FROM {table}"))) != expected[table]
        for table in filters.TABLES
        if table != "gaps"
    ):
        problems.append("the filter tables don't match the metadata")
    if dict(connection.execute("SELECT key, count(*) FROM gaps GROUP BY key")) != reader.missing:
        problems.append("the list of missing vectors is altered")
    if count != reader.total:
        problems.append(f"the catalog lists {count} images, not {reader.total}")
    return Verification(problems, damaged_ids, snapshot.derived.repair() if snapshot.derived and not problems else [])


def _has_origin(reader: Reader, id: str, prefix: str | None) -> bool:
    if prefix is not None:
        return prefix in reader.snapshot.state.folders
    try:
        read_origin(reader.connection, reader.snapshot.folder, id)
    except DamagedIndexError:
        return False
    return True
