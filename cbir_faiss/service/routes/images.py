"""Routes that show what the index holds: ids, metadata and pictures."""

from typing import Annotated

import numpy as np
import xxhash
from fastapi import APIRouter, HTTPException, Query, Request, Response

from cbir_faiss.errors import ImageError, InputError
from cbir_faiss.images.decode import decode
from cbir_faiss.images.thumbnails import THUMBNAIL_SIZE, encode
from cbir_faiss.index import Index
from cbir_faiss.models import MAX_COUNT, Filter, Where, parse
from cbir_faiss.service import limits
from cbir_faiss.service.bodies import read_object
from cbir_faiss.service.lanes import Lanes
from cbir_faiss.service.messages import Listing, MetadataKeys, MetadataValues, StoredImage
from cbir_faiss.service.routes.declarations import ID, JPEG, RAW_IMAGE, Id, request_body

Offset = Annotated[int, Query(ge=0, le=MAX_COUNT)]
Limit = Annotated[int, Query(ge=1, le=limits.HITS)]
WhereInUrl = Annotated[str, Query(description="A filter as `/search` takes it, as JSON.")]
Spread = Annotated[bool, Query(description="Pick the ids evenly from all that meet the filter.")]
Side = Annotated[int, Query(ge=16, le=limits.PICTURE_SIDE, description="The picture's long side, in pixels.")]


def add_routes(routes: APIRouter, index: Index, lanes: Lanes) -> None:
    """Add the reading routes below /images, /metadata, /thumbnails and /preview."""

    @routes.get("/images")
    async def list_images(
        request: Request, offset: Offset = 0, limit: Limit = 100, where: WhereInUrl = "{}", spread: Spread = False
    ) -> Listing:
        """List ids in sorted order."""
        if spread and offset:
            raise InputError("spread picks from all of the images, so it takes no offset.")
        conditions = parse(Filter, {"where": read_object(where, "where")}).where
        return await lanes.listings.run_for(request, _listing, index, conditions, offset, limit, spread)

    @routes.get("/metadata/keys")
    async def list_metadata_keys(request: Request) -> MetadataKeys:
        """List the metadata keys that filters can use."""
        return MetadataKeys(keys=await lanes.listings.run_for(request, index.metadata_keys))

    @routes.get("/metadata/values")
    async def list_metadata_values(request: Request, key: str, prefix: str = "", limit: Limit = 20) -> MetadataValues:
        """Suggest values of a key that start with `prefix`, in any letter case."""
        return MetadataValues(values=await lanes.listings.run_for(request, index.metadata_values, key, prefix, limit))

    @routes.get(f"/images/{ID}")
    async def get_image(id: Id) -> StoredImage:
        """Give an image's metadata and size."""
        return await lanes.quick.run(stored_image, index, id)

    @routes.get(f"/thumbnails/{ID}", response_class=Response, responses=JPEG)
    async def get_thumbnail(request: Request, id: Id, size: Side = THUMBNAIL_SIZE) -> Response:
        """Give a JPEG of a stored image."""
        try:
            jpeg = await lanes.thumbnails.run_for(request, index.thumbnail, id, size)
        except ImageError as error:
            raise HTTPException(404, str(error)) from error
        headers = {"ETag": f'"{xxhash.xxh3_64_hexdigest(jpeg)}"'}
        # By substring, as the header may be a list, and a compressing proxy marks the tag as weak.
        if headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(jpeg, media_type="image/jpeg", headers=headers)

    @routes.post("/preview", response_class=Response, responses=JPEG, openapi_extra=request_body(RAW_IMAGE))
    async def preview(request: Request, size: Side = 1024) -> Response:
        """Give an upright JPEG of the image in the body, for formats that browsers can't show. Nothing is stored.

        The headers `X-Image-Width` and `X-Image-Height` give the original's upright size, in which `box` counts.
        """
        return await lanes.uploads.run_for(request, _preview, await request.body(), size)


def stored_image(index: Index, id: str) -> StoredImage:
    """Return an image's record, or raise UnknownIdError."""
    with index.snapshot() as snapshot:
        [record] = snapshot.records(snapshot.find([id]))
    return StoredImage(id=record.id, metadata=record.metadata(), size=(record.width, record.height))


def _listing(index: Index, where: Where | None, offset: int, limit: int, spread: bool) -> Listing:
    with index.snapshot() as snapshot:
        selection = snapshot.select(where)
        total = len(selection.slots) if where else snapshot.total
        if spread and total > limit:
            ids = sorted(record.id for record in snapshot.records(selection.slots[np.arange(limit) * total // limit]))
        else:
            ids = snapshot.ids(offset, limit, where)
        return Listing(ids=ids, total=total, commit=snapshot.commit, notes=list(selection.notes))


def _preview(image: bytes, side: int) -> Response:
    decoded = decode(image, side)
    headers = {"X-Image-Width": str(decoded.width), "X-Image-Height": str(decoded.height)}
    return Response(encode(decoded.image, "JPEG", quality=85), media_type="image/jpeg", headers=headers)
