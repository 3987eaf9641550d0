"""Routes that describe the index and the service."""

from contextlib import suppress

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from cbir_faiss.errors import StorageError
from cbir_faiss.index import Index
from cbir_faiss.info import Info
from cbir_faiss.service.lanes import Lanes
from cbir_faiss.service.messages import Health
from cbir_faiss.service.metrics import Metrics


def add_routes(routes: APIRouter, index: Index, lanes: Lanes, metrics: Metrics) -> None:
    """Add /info, /healthz and /metrics."""

    @routes.get("/info")
    async def get_info() -> Info:
        """Give the number of images, the descriptors, the presets and the latest commit."""
        return await lanes.listings.run(index.info)

    @routes.get("/healthz")
    async def get_health() -> Health:
        """Answer 200 if the service can read its index."""
        await lanes.health.run(len, index)
        return Health()

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def get_metrics() -> Response:
        """Give Prometheus metrics."""

        def render() -> bytes:
            images = 0
            with suppress(StorageError):  # the metrics matter most while the index can't be read
                images = len(index)
            return metrics.render(images)

        return Response(await lanes.health.run(render), media_type=CONTENT_TYPE_LATEST)
