"""A consistent copy of an index, taken while others write to it."""

import os
import shutil
import stat
from contextlib import closing, suppress
from pathlib import Path

from cbir_faiss.backends.folder import catalog, connections, schema
from cbir_faiss.backends.folder.cache import SnapshotCache
from cbir_faiss.backends.folder.catalog import CATALOG, DISK_ERRORS
from cbir_faiss.backends.folder.files import sync_folder, write_whole
from cbir_faiss.backends.folder.header import Folder, FolderHeader
from cbir_faiss.backends.folder.snapshot import FolderSnapshot
from cbir_faiss.backends.header import fresh_name
from cbir_faiss.errors import DamagedIndexError, StorageError


def back_up(snapshot: FolderSnapshot, path: Path) -> None:
    """Copy a snapshot to a new or empty folder. It is put together under another name, so it appears whole."""
    source, target = snapshot.cache.folder, path.resolve()
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise StorageError(f"{path} already exists and is not an empty folder. Choose a new one for the backup.")
        if target.is_relative_to(source):
            raise StorageError(f"{path} is inside the index. Choose a folder outside it for the backup.")
        # An existing folder may be a mount point, which can't be replaced.
        partial = (target if target.exists() else target.parent) / f".backup-{fresh_name()}.partial"
        partial.mkdir(_mode_of(source) | stat.S_IRWXU, parents=True)
        try:
            _copy_catalog(snapshot, partial, target)
            _copy_files(snapshot.cache, partial)
            _move_into_place(partial, target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    except DISK_ERRORS as error:
        if isinstance(translated := catalog.translate(error, source), DamagedIndexError):
            raise translated from error
        cause = getattr(error, "strerror", None) or error
        raise StorageError(f"can't back up {source} to {path}: {cause}.") from error


def _copy_catalog(snapshot: FolderSnapshot, partial: Path, target: Path) -> None:
    (partial / CATALOG).touch(_mode_of(snapshot.cache.folder / CATALOG) | stat.S_IWUSR)
    with closing(connections.connect(partial, "mode=rw")) as copy:
        connections.make_durable(copy)
        snapshot.connection.backup(copy)  # within the snapshot's transaction, so it is of the same commit
        copy.execute("PRAGMA journal_mode = WAL")
        copy.execute("BEGIN IMMEDIATE")
        schema.migrate(copy)
        catalog.write_header(copy, _header_for(snapshot.cache, target))
        copy.execute("COMMIT")
        copy.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # closing would do it too, but keep quiet about a full disk
    connections.connect_to_read(partial).close()  # which leaves empty logs, for read-only users and for restoring


def _header_for(cache: SnapshotCache, target: Path) -> FolderHeader:
    """Return the header with the paths that lead to the same pictures from the copy."""
    header = cache.header.model_copy(deep=True, update={"preparing": None})
    for prefix, folder in header.folders.items():
        places = header.places(prefix, cache.folder)
        place = next(filter(os.path.isdir, places), places[-1])
        header.folders[prefix] = Folder.at(place, target, folder.exclude)
    return header


def _copy_files(cache: SnapshotCache, partial: Path) -> None:
    """Copy from the mapped files, as a writer may have deleted their names by now."""
    like = partial / CATALOG
    write_whole(partial / cache.header.rows_file, [cache.rows.reshape(-1).data], like)
    for name, content in cache.ann.sound_files() if cache.ann else ():
        write_whole(partial / name, [content], like)


def _move_into_place(partial: Path, target: Path) -> None:
    if partial.parent == target:
        files = sorted(partial.iterdir(), key=lambda file: file.name == CATALOG)
        if len(list(target.iterdir())) > 1:
            raise FileExistsError(0, "something else was put there meanwhile")
        for file in files:  # the catalog last, as without it the folder is no index
            sync_folder(target)
            file.rename(target / file.name)
        sync_folder(target)
    else:
        sync_folder(partial)
        partial.rename(target)  # which fails if a folder with anything in it has appeared
        for parent in target.parents:  # any of them may be new
            with suppress(OSError):
                sync_folder(parent)


def _mode_of(path: Path) -> int:
    """A private index gets a private backup."""
    return stat.S_IMODE(path.stat().st_mode)
