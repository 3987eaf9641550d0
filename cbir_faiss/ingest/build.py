"""The steps of a build. Everything that can be refused is checked before anything is written."""

import os
from contextlib import closing
from pathlib import Path

from cbir_faiss.backends.folder.store import Store
from cbir_faiss.errors import InputError
from cbir_faiss.images.walk import walk
from cbir_faiss.ingest.additions import check_id
from cbir_faiss.ingest.config import Choice
from cbir_faiss.ingest.metadata import MetadataSource, read_metadata
from cbir_faiss.ingest.refresh import Progress, Refresh
from cbir_faiss.ingest.report import BuildReport


def build(
    folder: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    choice: Choice,
    metadata: MetadataSource | None,
    prefix: str,
    force: bool,
    workers: int | None,
    scheduler: str | None,
    progress: Progress | None,
) -> BuildReport:
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    if prefix := prefix.strip("/"):
        check_id(prefix)
    root = Path(folder).resolve()
    if root == Path(path).resolve():
        raise InputError(f"the index can't go in {root} itself, which holds the photos. Give it its own folder.")
    rows = {} if metadata is None else read_metadata(metadata)
    listing = walk(root)
    store = Store(path) if Store.exists(Path(path)) else Store.create(path, choice.specs({}))
    with closing(store):
        with store.writing() as writer:
            specs = choice.specs(writer.header.specs)
            refresh = Refresh(writer, root, listing, prefix)
            if not force:
                refresh.check_same_folder()
            report = refresh.run(specs, rows, workers, scheduler, progress)
        with store.snapshot() as snapshot:
            if snapshot.cache.ann:
                snapshot.cache.ann.repair()
    return report
