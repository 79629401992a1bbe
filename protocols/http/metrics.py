"""Prometheus metrics. Their labels hold route patterns, never ids."""

import time
from collections.abc import Iterator

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from library_of_context.actors.runtime import Runtime

_PREFIX = "library_of_context"
# In seconds: fine where a turn usually falls, and up to the default deadline of an operation.
_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120)


class Metrics(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._registry = runtime, (registry := CollectorRegistry())
        self._requests = Counter(
            f"{_PREFIX}_requests", "HTTP requests.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            f"{_PREFIX}_request_seconds",
            "Time to answer.",
            ["route"],
            registry=registry,
            buckets=_BUCKETS,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        health = self._runtime.health()
        for name in "live_threads", "live_actors", "cache_bytes":
            yield GaugeMetricFamily(
                f"{_PREFIX}_{name}", f"The runtime's {name.replace('_', ' ')}.", health[name]
            )
        depths = GaugeMetricFamily(
            f"{_PREFIX}_mailbox_depth", "Messages waiting.", labels=["actor"]
        )
        for actor, depth in health["mailbox_depths"].items():
            depths.add_metric([actor], depth)
        yield depths

    @web.middleware
    async def measure(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        started, resource = time.perf_counter(), request.match_info.route.resource
        response = await handler(request)
        route = resource.canonical if resource else "unknown"
        self._requests.labels(route, response.status).inc()
        self._seconds.labels(route).observe(time.perf_counter() - started)
        return response

    async def page(self, _: web.Request) -> web.Response:
        headers = {
            "Content-Type": "text/plain; version=0.0.4; charset=utf-8",
            "Cache-Control": "no-store",
        }
        return web.Response(body=generate_latest(self._registry), headers=headers)
