"""Turning the library's errors into HTTP statuses."""

import logging

from fastapi.exceptions import RequestValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse

from cbir_faiss import errors
from cbir_faiss.models import explain

CALLERS_FAULTS = {
    errors.UnknownIdError: 404,
    errors.ImageTooLargeError: 413,
    errors.ImageError: 422,
    errors.InputError: 422,
}
UNAVAILABLE = 503

log = logging.getLogger(__name__)


def status_and_detail(error: Exception) -> tuple[int, str]:
    """Return the status for an error, and the line that the caller may see."""
    if isinstance(error, RequestValidationError):
        return 422, explain(error)
    for kind, status in CALLERS_FAULTS.items():
        if isinstance(error, kind):
            return status, str(error).encode(errors="replace").decode()
    log.error("%s", error)  # it may name the server's paths, so the caller is told less
    cause = "another writer holds it" if isinstance(error, errors.IndexBusyError) else "see the service's log"
    return UNAVAILABLE, f"the index can't be used just now: {cause}."


async def refuse(_: Request, error: Exception) -> JSONResponse:
    """Answer a request that failed. This is FastAPI's exception handler."""
    status, detail = status_and_detail(error)
    return JSONResponse({"detail": detail}, status, {"Retry-After": "1"} if status == UNAVAILABLE else None)
