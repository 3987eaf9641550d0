"""The command that copies an index."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from cbir_faiss import Index
from cbir_faiss_cli import options
from cbir_faiss_cli.output import show


def backup(
    location: options.Folder,
    target: Annotated[Path, Argument(metavar="NEW_FOLDER", help="Where the copy goes. It must be new or empty.")],
) -> None:
    """Copy an index, even while it is in use. The copy is an index too. The pictures are not copied.

    Example: cbir-faiss backup photos.cbir backups/monday.cbir
    """
    with Index.open(location) as index:
        show(f"Backed up {index.store.backup(target):,} images to {target}.")
