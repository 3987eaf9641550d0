"""Routes that change the index. Each change is durable when its route answers."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request

from cbir_faiss.backends.folder.lock import write_limits
from cbir_faiss.errors import IndexBusyError
from cbir_faiss.index import Index
from cbir_faiss.service import limits
from cbir_faiss.service.bodies import read_addition, read_json, read_object
from cbir_faiss.service.lanes import Lane, Lanes, Result, while_connected
from cbir_faiss.service.messages import MetadataChanges, StoredImage, Updated, UpdatedImage
from cbir_faiss.service.routes.declarations import ID, NEEDS_TOKEN, RAW_IMAGE, Id, form_with, json_of, request_body
from cbir_faiss.service.routes.images import stored_image

MetadataInUrl = Annotated[str | None, Query(description="A JSON object. Send a long one in a multipart form.")]


def add_routes(routes: APIRouter, index: Index, lanes: Lanes) -> None:
    """Add PUT, PATCH and DELETE below /images."""
    addition = request_body(RAW_IMAGE | form_with("metadata", "A JSON object."))

    @routes.put(f"/images/{ID}", openapi_extra=addition | NEEDS_TOKEN)
    async def put_image(request: Request, id: Id, metadata: MetadataInUrl = None) -> StoredImage:
        """Add an image, or replace the one with this id."""
        image, given = await read_addition(request, metadata)

        def add() -> StoredImage:
            index.add(id, image, given)
            return stored_image(index, id)

        return await _write(request, lanes.writes, add)

    @routes.patch(f"/images/{ID}", openapi_extra=request_body({"application/json": {"type": "object"}}) | NEEDS_TOKEN)
    async def patch_image(request: Request, id: Id) -> UpdatedImage:
        """Merge a JSON object into an image's metadata. A null value clears its key."""
        changes = read_object(await request.body(), "the body")
        metadata = await _write(request, lanes.writes, lambda: index.update_metadata(id, changes))
        return UpdatedImage(id=id, metadata=metadata)

    @routes.patch("/images", openapi_extra=request_body(json_of(MetadataChanges)) | NEEDS_TOKEN)
    async def patch_images(request: Request) -> Updated:
        """Merge metadata into several images in one commit. If one id is unknown, nothing changes."""
        changes = read_json(MetadataChanges, await request.body()).root
        await _write(request, lanes.writes, lambda: index.update_metadata_many(changes))
        return Updated(updated=len(changes))

    @routes.delete(f"/images/{ID}", status_code=204, openapi_extra=NEEDS_TOKEN)
    async def delete_image(request: Request, id: Id) -> None:
        """Remove an image from the index. Its file, if it has one, stays."""
        await _write(request, lanes.writes, lambda: index.remove(id))


async def _write(request: Request, lane: Lane, change: Callable[[], Result]) -> Result:
    """Make a change, unless it can't start by its deadline or its client leaves before the commit."""
    deadline, cancelled = time.monotonic() + limits.WRITE_WAIT_SECONDS, threading.Event()

    def within_limits() -> Result:
        with write_limits(deadline, cancelled):
            return change()

    job = lane.submit(within_limits)
    finished = asyncio.wrap_future(job)
    try:
        await while_connected(request, asyncio.wait([finished], timeout=limits.WRITE_WAIT_SECONDS))
        if job.cancel():  # which succeeds only while it is still queued
            raise IndexBusyError(f"a write waited {limits.WRITE_WAIT_SECONDS} seconds behind others.")
        return await while_connected(request, finished)
    finally:
        cancelled.set()
        finished.cancel()
