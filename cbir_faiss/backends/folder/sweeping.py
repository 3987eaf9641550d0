"""Deleting the files that an index no longer needs."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from cbir_faiss.backends.folder.catalog import CATALOG
from cbir_faiss.backends.folder.files import Stamp, stamp_of
from cbir_faiss.backends.folder.header import FolderHeader

OWN_FILE = re.compile(r"(?P<name>[0-9a-f]{16})((?P<rows>\.rows)|\.partial|-\w+\.faiss(\.\w+\.partial)?)")


def sweep(folder: Path, header: FolderHeader, catalog_stamp: Stamp) -> None:
    """Delete the index's files that `header` doesn't name, provided that its catalog is still the one in `folder`."""
    with ExitStack() as stack:
        # Through a handle on the folder, so that a swap between the check and a deletion can't redirect it.
        # Windows has no such handles, but there a folder with open files can't be renamed.
        handle, base = None, folder
        if os.unlink in os.supports_dir_fd:
            handle, base = os.open(folder, os.O_RDONLY), Path()
            stack.callback(os.close, handle)
        unused = [path.name for path in folder.iterdir() if _is_unused(path.name, header)]
        if unused and stamp_of(base / CATALOG, handle) == catalog_stamp:
            for name in unused:
                with suppress(OSError):  # Windows refuses while a reader has it mapped
                    os.unlink(base / name, dir_fd=handle)


def _is_unused(file_name: str, header: FolderHeader) -> bool:
    if not (match := OWN_FILE.fullmatch(file_name)):
        return False
    current = header.generation if match["rows"] else header.ann and header.ann.name
    return match["name"] not in (current, header.preparing)
