"""From our errors to HTTP's."""

import logging

from fastapi.exceptions import RequestValidationError
from starlette.responses import JSONResponse

from cbir_faiss import errors
from cbir_faiss.models import explain

STATUSES = {
    errors.UnknownIdError: 404,
    errors.ImageTooLargeError: 413,
    errors.ImageError: 422,
    errors.InputError: 422,
    errors.CbirError: 503,
}

log = logging.getLogger(__name__)


async def refuse(_: object, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": explain(error)}, 422)
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    if status != 503:
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)
    log.error("%s", error)  # it may name the server's paths, so the caller gets less
    cause = "another writer holds it" if isinstance(error, errors.IndexBusyError) else "see the service's log"
    return JSONResponse({"detail": f"the index can't be used just now: {cause}."}, 503, {"Retry-After": "1"})
