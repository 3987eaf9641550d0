"""Keeping the host program's Pillow settings and ours apart.

Pillow's settings and Python's warning filters are global, so changing them even briefly would reach the host's other
threads. JPEG and PNG are decoded by calls that read no setting. Where a setting would change the outcome for another
format, that one image is decoded in a fresh process.
"""

import os
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from PIL import Image, ImageFile

from cbir_faiss.errors import ImageError
from cbir_faiss.images.memory import LARGE_BUDGET, reserve

Result = TypeVar("Result")

DEFAULT_PIXEL_LIMIT = 2**30 // 12  # Pillow's own
IGNORE_PILLOW = ("ignore", None, Warning, re.compile(r"(PIL|pillow_heif)\."), 0)


class HostSettingsError(Exception):
    """The host program's Pillow settings would change how this image is read."""


def require_strict_loading() -> None:
    """Raise HostSettingsError if Pillow has been told to fill in what a damaged file lacks."""
    if ImageFile.LOAD_TRUNCATED_IMAGES:
        raise HostSettingsError


@contextmanager
def using_pillow() -> Iterator[None]:
    """Silence Pillow's warnings, and raise HostSettingsError for a failure that a lowered pixel limit may explain."""
    # warnings.catch_warnings isn't safe in threads. Adding and removing one entry is.
    filters: list[object] = warnings.filters  # type: ignore[assignment]  # typeshed calls it read-only
    filters.insert(0, IGNORE_PILLOW)
    try:
        yield
    except ImageError:
        raise
    except Exception as error:
        if Image.MAX_IMAGE_PIXELS is not None and Image.MAX_IMAGE_PIXELS < DEFAULT_PIXEL_LIMIT:
            raise HostSettingsError from error
        raise
    finally:
        with suppress(ValueError):  # the host has reset its filters meanwhile
            filters.remove(IGNORE_PILLOW)


def with_default_settings(job: Callable[[], Result]) -> Result:
    """Run a picklable `job` here, and again in a fresh process if it raises HostSettingsError."""
    with suppress(HostSettingsError):
        return job()
    import subprocess

    # Not a process pool, which the daemonic workers of a host such as PyTorch may not start.
    command = [sys.executable, "-P", "-c", f"from {__name__} import run_job; run_job()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with reserve(LARGE_BUDGET):
        done = subprocess.run(command, input=pickle.dumps(job), capture_output=True, env=environment, check=False)
    if done.returncode:
        raise ImageError("the process that read it crashed or ran out of memory")
    outcome: Result | Exception = pickle.loads(done.stdout)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def run_job() -> None:
    """In the fresh process, run the job on standard input and write its result or its error to standard output."""
    ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = False, DEFAULT_PIXEL_LIMIT  # sitecustomize may set them
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except Exception as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)
