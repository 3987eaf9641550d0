"""Running the service on uvicorn."""

import os
import signal
import sys
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import uvicorn

from cbir_faiss.errors import InputError
from cbir_faiss.index import Index
from cbir_faiss.processes import ONE_THREAD
from cbir_faiss.service.memory import tune_allocator

if TYPE_CHECKING:
    from fastapi import FastAPI

TOKEN = "CBIR_FAISS_TOKEN"
# Worker processes get their settings from the environment.
LOCATION, HOST = "CBIR_FAISS_SERVED_INDEX", "CBIR_FAISS_SERVED_HOST"


def run(location: str, host: str, port: int, workers: int) -> None:
    with TemporaryDirectory() as shared:
        os.environ.update({LOCATION: location, HOST: host} | ONE_THREAD)
        if workers > 1:
            os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", shared)  # before its client is imported
        from cbir_faiss.service.guard import is_loopback

        if not is_loopback(host) and not os.environ.get(TOKEN):
            raise InputError(
                f"serving on {host or 'every address'} would show the index to other machines. Set {TOKEN} first."
            )
        Index.open(location).close()  # so that a bad index gets one line, not a traceback from each worker
        # After a clean stop, uvicorn raises the signal again. Exiting by exception removes `shared`.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        uvicorn.run(
            f"{__name__}:from_environment",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=15,
        )


def from_environment() -> "FastAPI":
    from threadpoolctl import threadpool_limits

    from cbir_faiss.service.app import create_app
    from cbir_faiss.service.guard import is_loopback

    threadpool_limits(1)  # requests are the unit of parallel work
    tune_allocator()
    index = Index.open(os.environ[LOCATION])
    return create_app(index, token=os.environ.get(TOKEN) or None, public=not is_loopback(os.environ[HOST]))
