"""Metadata for many images, from a dict or a file, and matching its rows to ids."""

import os
from collections.abc import Collection, Mapping, Sequence

from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import InputError, UnknownIdError, quoted
from cbir_faiss.ingest import metadata
from cbir_faiss.ingest.arguments import MetadataSource
from cbir_faiss.ingest.sheets import read_rows
from cbir_faiss.models import Metadata, as_id
from cbir_faiss.text import composed


def read_metadata(source: MetadataSource, lists: Sequence[str] = ()) -> dict[str, Metadata]:
    """Return checked metadata by id. The columns named in `lists` are split, if `source` is a file."""
    if isinstance(source, Mapping):
        if lists:
            raise InputError("only a file's columns can be read as lists. In a dict, give the lists themselves.")
        return {as_id(id): metadata.checked(as_id(id), values) for id, values in source.items()}
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"metadata comes from a file or a dict by id, not from a {type(source).__name__}.")
    rows = read_rows(source, lists)
    if bad := next((row for row in rows if row.fault), None):
        raise InputError(f"{os.fspath(source)}: {bad.place} {bad.fault}.")
    return {row.id: metadata.checked(row.id, row.values) for row in rows}


def update_many(writer: Writer, rows: Mapping[str, Metadata], skip_unknown: bool) -> dict[str, Metadata]:
    """Merge each row into its image's metadata, and return all of the metadata of each image that was found."""
    results = {}
    for name, changes in rows.items():
        if id := writer.find(name) or writer.find(_as_path(name)):
            entry = writer.get(id)
            results[name] = (metadata.update(writer, entry, changes) or entry).record.metadata()
        elif not skip_unknown:
            raise UnknownIdError.of(name)
    return results


def match(rows: Mapping[str, Metadata], ids: Collection[str], prefix: str) -> dict[str, list[str]]:
    """Return the names of the rows that stand for each of `ids`.

    A name may leave out the prefix, use backslashes, or encode its accents as another system does.

    Raises:
        InputError: Two rows give different values for one id.
    """
    loose: dict[str, str] = {}
    matched: dict[str, list[str]] = {}
    for name, row in rows.items():
        forms = [f"{prefix}/{name}", name] if prefix else [name]
        id = next((form for form in forms if form in ids), None)
        if id is None:
            loose = loose or {_as_path(each): each for each in ids}
            id = next((loose[form] for form in map(_as_path, forms) if form in loose), None)
        if id is not None:
            matched.setdefault(id, []).append(name)
            if rows[matched[id][0]] != row:
                raise InputError(f"two rows of the metadata give different values for {quoted(id)}.")
    return matched


def _as_path(name: str) -> str:
    return composed(name).replace("\\", "/").removeprefix("./").replace("/./", "/")
