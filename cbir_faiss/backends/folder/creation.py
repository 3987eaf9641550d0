"""Telling whether a folder holds an index, and making an empty one."""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from cbir_faiss.backends.folder import catalog, connections
from cbir_faiss.backends.folder.catalog import CATALOG, JOURNAL, LOGS
from cbir_faiss.backends.folder.files import sync_folder
from cbir_faiss.backends.folder.header import FolderHeader
from cbir_faiss.backends.folder.lock import LOCKS, write_lock
from cbir_faiss.backends.folder.sweeping import OWN_FILE
from cbir_faiss.errors import StorageError
from cbir_faiss.vectors.spec import Spec

# What a creation that was cut short may have left. Release 0.2 also wrote writer.txt.
LEFTOVERS = {CATALOG, JOURNAL, *LOGS, *LOCKS, "writer.txt", ".DS_Store"}


def has_catalog(folder: Path) -> bool:
    """Tell whether the folder has a catalog whose creation was finished."""
    if not (folder / CATALOG).is_file() or not (folder / CATALOG).stat().st_size or (folder / JOURNAL).exists():
        return False
    with closing(connections.connect_to_read(folder.resolve())) as connection:
        return not catalog.is_blank(connection)


def no_index(folder: Path, shown: str) -> StorageError:
    """Return the error for a folder with no catalog, under the name by which the caller knows it."""
    if any(map(OWN_FILE.fullmatch, _names(folder))):
        return catalog.damaged(folder, f"{CATALOG} is missing or empty")
    return StorageError(f"no index at {shown}. Make one with: cbir-faiss build FOLDER -o INDEX")


def create(folder: Path, shown: str, specs: Mapping[str, Spec]) -> None:
    """Make an empty index, unless there is one already or the remains of one."""
    others = _names(folder) - LEFTOVERS
    if has_catalog(folder) or any(map(OWN_FILE.fullmatch, others)):
        return
    if others or (folder.exists() and not folder.is_dir()):
        raise StorageError(f"{shown} is not empty and is not an index. Choose a new or empty folder for the index.")
    folder.mkdir(parents=True, exist_ok=True)
    with write_lock(folder):
        with suppress(FileExistsError):
            (folder / CATALOG).touch(exist_ok=False)  # SQLite would never let the group write, whatever the umask
        with closing(connections.connect(folder, "mode=rw")) as connection:
            connections.make_durable(connection)
            if catalog.is_blank(connection):
                catalog.create(connection, FolderHeader(specs=dict(specs)))
    sync_folder(folder)
    sync_folder(folder.parent)


def _names(folder: Path) -> set[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return {path.name for path in folder.iterdir()}
    return set()
