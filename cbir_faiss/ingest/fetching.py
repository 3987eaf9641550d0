"""Reading images from paths, and from URLs and object stores through fsspec."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from cbir_faiss.errors import ImageError, ImageTooLargeError, import_extra
from cbir_faiss.images.sources import MAX_BYTES, read_file

DOWNLOADS = 8  # at once, in each process
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*")  # a password, or a query that may be signed


def is_url(location: str) -> bool:
    return URL.match(location) is not None


def without_secrets(text: str) -> str:
    """Return a URL, or a message that names one, without its password and its query."""
    return SECRETS.sub("", text)


def require_fsspec() -> ModuleType:
    """Import fsspec, or raise MissingExtraError."""
    return import_extra("fsspec", "remote", "Reading images from URLs")


def read_each(locations: Sequence[str], timeout: float) -> Iterator[bytes | ImageError]:
    """Yield the bytes at each location, or why they can't be had. URLs are downloaded side by side."""
    if not any(map(is_url, locations)):
        yield from map(_read, locations)
        return
    from concurrent.futures import ThreadPoolExecutor
    from tempfile import TemporaryDirectory

    # Downloads go to disk, so that only one image at a time is in memory.
    with TemporaryDirectory(prefix="cbir-faiss-") as folder, ThreadPoolExecutor(DOWNLOADS) as threads:

        def fetch(number: int, location: str) -> str | ImageError:
            return _download(location, str(Path(folder, str(number))), timeout) if is_url(location) else location

        for path in threads.map(fetch, range(len(locations)), locations):
            yield path if isinstance(path, ImageError) else _read(path)


def _read(path: str) -> bytes | ImageError:
    try:
        return read_file(path)
    except ImageError as error:
        return type(error)(str(error))


def _download(url: str, path: str, timeout: float) -> str | ImageError:
    """Save a URL at `path`, and return the path, or why it failed."""
    fsspec, deadline = require_fsspec(), time.monotonic() + timeout

    def check_limits(size: int | None, value: int) -> None:
        if max(size or 0, value) > MAX_BYTES:
            raise ImageTooLargeError(f"the download is past the limit of {MAX_BYTES:,} bytes")
        if time.monotonic() > deadline:
            raise TimeoutError

    # A URL that is encoded already is sent as it is, because encoding it again would break its signature.
    options = {"encoded": url.isascii() and " " not in url} if url.startswith(("http://", "https://")) else {}
    try:
        store, name = fsspec.url_to_fs(url, **options)
        waiting = {"timeout": timeout} if store.async_impl else {}  # the others have their own socket timeouts
        store.get_file(name, path, callback=fsspec.Callback(hooks={"limits": check_limits}), **waiting)
    except ImageError as error:
        return error
    except TimeoutError:
        return ImageError(f"the download took more than {timeout:g} seconds")
    except FileNotFoundError:
        return ImageError("there is nothing at this URL")
    except Exception as error:  # each kind of store raises its own types
        cause = without_secrets(" ".join(str(error).split()))[:200] or type(error).__name__
        return ImageError(f"the download failed: {cause}")
    return path
