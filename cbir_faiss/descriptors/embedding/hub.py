"""Models from the Hugging Face Hub, by way of its client's cache. A cached model needs no network."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.constants import HF_HUB_CACHE
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from cbir_faiss.errors import InputError, quoted

# Settings, weights and vocabularies: no code, no pickles, and none of the copies that subfolders hold.
WANTED = ["*.json", "model.safetensors", "model-*.safetensors", "*.model", "*.txt"]
SUBFOLDERS = "*/*"


def folder(model: str, revision: str | None) -> Path:
    """Return the model's folder in the cache, after downloading it if it isn't there."""
    return _cached(model, revision) or _download(model, revision)


def commit(model: str, revision: str | None) -> str:
    """Return the commit that a revision stands for, and see that all of its files are in the cache."""
    found = folder(model, revision).name
    with _explained(model), disable_progress_bars():
        _snapshot(model, found)  # another program may have cached the weights but not the vocabulary
    return found


def _cached(model: str, revision: str | None) -> Path | None:
    try:
        return Path(_snapshot(model, revision, local_files_only=True))
    except HFValidationError:
        raise InputError(f"the model {quoted(model)} is neither a folder nor a name on the Hugging Face Hub.") from None
    except LocalEntryNotFoundError:
        return None


def _download(model: str, revision: str | None) -> Path:
    with _explained(model):
        with disable_progress_bars():
            files = _snapshot(model, revision, dry_run=True)
        megabytes = sum(file.file_size for file in files if file.will_download) / 1e6
        print(f"Downloading {model} ({megabytes:,.0f} MB) to {HF_HUB_CACHE}", file=sys.stderr, flush=True)
        return Path(_snapshot(model, revision))  # the client shows the progress


def _snapshot(model: str, revision: str | None, **mode: bool) -> Any:
    download: Callable[..., Any] = snapshot_download  # its result depends on the mode
    return download(model, revision=revision, allow_patterns=WANTED, ignore_patterns=SUBFOLDERS, **mode)


@contextmanager
def _explained(model: str) -> Iterator[None]:
    """Turn a failed download into one line that says what to do."""
    try:
        yield
    except Exception as error:  # the client raises many types
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"can't download the model {quoted(model)} ({cause}). Check its name and your connection, "
            f"or copy it into {HF_HUB_CACHE} from a machine that has it."
        ) from None
