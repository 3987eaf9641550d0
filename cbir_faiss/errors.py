"""Every error that the library raises on purpose."""

import importlib
from types import ModuleType
from typing import Self


class CbirError(Exception):
    """The base of all errors. The message is one line that names the cause."""


class ImageError(CbirError):
    """An image can't be read."""


class ImageTooLargeError(ImageError):
    """An image is past the limit on pixels or bytes."""


class InputError(CbirError, ValueError):
    """A query, a config, metadata or another argument isn't valid."""


class UnknownIdError(InputError):
    """No image has the id."""

    @classmethod
    def of(cls, id: object) -> Self:
        return cls(f"no image with the id {quoted(id)} in this index.")


class StorageError(CbirError):
    """An index can't be opened, read or written."""


class DamagedIndexError(StorageError):
    """An index's files are cut off or altered."""


class IndexBusyError(StorageError):
    """Another writer holds the index."""


class MissingExtraError(CbirError):
    """A feature needs an optional dependency."""


def quoted(value: object, longest: int = 80) -> str:
    """Return a caller's value in quotes, on one line, and with its middle cut out if it is long."""
    text = str(value)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-longest // 2 :]}"
    return '"' + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text) + '"'


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs the "{extra}" extra: run pip install ".[{extra}]" in the cbir-faiss checkout.'
        ) from error
