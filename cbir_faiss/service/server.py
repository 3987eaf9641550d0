"""Running the service on uvicorn, in one worker process or several."""

import gc
import json
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import uvicorn
from uvicorn.config import LOGGING_CONFIG, STARTUP_FAILURE

from cbir_faiss.allocator import keep_memory_flat, reuse_memory
from cbir_faiss.errors import CbirError, InputError
from cbir_faiss.index import Index
from cbir_faiss.processes import ONE_THREAD
from cbir_faiss.service.access import is_loopback
from cbir_faiss.service.connections import Connection
from cbir_faiss.service.prefix import clean_prefix

if TYPE_CHECKING:
    from fastapi import FastAPI

TOKEN = "CBIR_FAISS_TOKEN"
# The environment is the only way to pass anything to uvicorn's workers.
SETTINGS, FAILURE_FILE = "CBIR_FAISS_SERVICE_SETTINGS", "CBIR_FAISS_SERVICE_FAILURE_FILE"
SHUTDOWN_SECONDS = 15


class Settings(NamedTuple):
    """The options of the `serve` command."""

    location: str
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    root_path: str = ""
    allowed_hosts: Sequence[str] = ()
    log_requests: bool = False


def run(settings: Settings) -> None:
    """Serve until the process is told to stop. Raise a CbirError if the service can't start."""
    if not is_loopback(settings.host) and not _token():
        place = settings.host or "every address"
        raise InputError(f"serving on {place} would show the index to other machines. Set {TOKEN} first.")
    # Checked here, so that a mistake is reported before any worker starts.
    clean_prefix(settings.root_path)
    Index.open(settings.location).close()
    with TemporaryDirectory() as folder:
        failure = Path(folder, "failure.txt")
        os.environ.update({SETTINGS: json.dumps(settings), FAILURE_FILE: str(failure)} | ONE_THREAD)
        if settings.workers > 1:
            os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", folder)
        # After a clean stop, uvicorn raises the signal again. Exiting by an exception removes the folder.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            _run_uvicorn(settings)
        finally:
            if failure.exists():  # uvicorn's parent process wouldn't tell that from a clean stop
                raise CbirError(failure.read_text("utf-8"))


def _run_uvicorn(settings: Settings) -> None:
    uvicorn.run(
        f"{__name__}:start_worker",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        http=Connection,
        ws="none",
        log_config=_log_config(),
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


def start_worker() -> "FastAPI":
    """Set up this process, and return its application, warm. Uvicorn calls this in each worker."""
    # Imported late: Prometheus reads its environment variable on import, and a parent of workers needs none of this.
    from threadpoolctl import threadpool_limits

    from cbir_faiss.service.app import create_app
    from cbir_faiss.service.warming import warm_up

    settings = Settings(*json.loads(os.environ[SETTINGS]))
    if settings.workers > 1:
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    threadpool_limits(1)  # the parallel work is between requests, not within one
    reuse_memory()
    keep_memory_flat()
    gc.set_threshold(10_000)  # the command line sets a far higher one, which suits only short commands
    try:
        index = Index.open(settings.location)
        warm_up(index)
    except CbirError as error:
        Path(os.environ[FAILURE_FILE]).write_text(str(error), "utf-8", "replace")
        sys.exit(STARTUP_FAILURE)
    app = create_app(
        index,
        token=_token(),
        public=not is_loopback(settings.host),
        allowed_hosts=settings.allowed_hosts,
        root_path=settings.root_path,
        log_requests=settings.log_requests,
        on_shutdown=lambda: _release(index),
    )
    gc.freeze()  # or each full collection would hold requests up while it walks all that has been loaded
    return app


def _release(index: Index) -> None:
    """Do what a normal exit would. Uvicorn ends its workers by a signal, so their finalizers never run."""
    from cbir_faiss.descriptors.embedding.process import stop_model_process

    index.close()
    stop_model_process()


def _token() -> str | None:
    # A secret read from a file often ends in a newline, which no header can carry.
    return os.environ.get(TOKEN, "").strip() or None


def _stop_with_parent() -> None:
    """Shut this worker down when its parent dies. A killed parent can't, and the worker would keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)


def _log_config() -> dict[str, Any]:
    """Return uvicorn's own configuration, with our messages added on standard error, each with its time."""
    ours: dict[str, dict[str, object]] = {
        "formatters": {"timed": {"format": "%(asctime)s %(levelname)s %(message)s", "datefmt": "%Y-%m-%dT%H:%M:%S%z"}},
        "handlers": {"timed": {"class": "logging.StreamHandler", "formatter": "timed"}},
        "loggers": {"cbir_faiss": {"handlers": ["timed"], "level": "INFO", "propagate": False}},
    }
    return LOGGING_CONFIG | {section: LOGGING_CONFIG[section] | added for section, added in ours.items()}
