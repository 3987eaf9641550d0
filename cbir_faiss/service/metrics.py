"""Prometheus metrics, summed over all worker processes."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """One worker's metrics. Several workers write theirs to files in a shared folder, and each can sum them."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter("cbir_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "cbir_request_seconds", "Time to answer.", ["route"], buckets=SECONDS, registry=registry
        )
        self._images = Gauge("cbir_images", "Images in the index.", multiprocess_mode="mostrecent", registry=registry)
        # Cached, as finding the series for some labels takes longer than counting in it.
        self._counter, self._histogram = cache(self._requests.labels), cache(self._seconds.labels)

    def record(self, route: str, status: int, seconds: float) -> None:
        """Count an answered request."""
        self._counter(route, status).inc()
        self._histogram(route).observe(seconds)

    def render(self, images: int) -> bytes:
        """Return all workers' metrics in Prometheus's text format."""
        self._images.set(images)
        registry = self._registry
        if SHARED_FOLDER in os.environ:
            registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)
