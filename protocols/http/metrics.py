"""Prometheus metrics. Their labels hold route patterns, never ids.

Those of prompts and model calls are defined in `loc/telemetry/metrics.py`.
"""

import time
from collections.abc import Iterator
from functools import cache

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
from library_of_context.telemetry.metrics import METRICS, TURN_SECONDS, Attributes, Metric

_PREFIX = "library_of_context"


def _mirrored(metric: Metric) -> Collector:
    """Under the name that OpenTelemetry's own exporters for Prometheus would give it."""
    name = metric.name.replace(".", "_") + ("_seconds" if metric.unit == "s" else "")
    labels = [each.replace(".", "_") for each in metric.attribute_names]
    mirror: Counter | Histogram
    if metric.buckets:
        mirror = Histogram(name, metric.description, labels, registry=None, buckets=metric.buckets)
    else:
        mirror = Counter(name, metric.description, labels, registry=None)

    def record(value: float, attributes: Attributes) -> None:
        series = mirror.labels(*(attributes.get(each, "") for each in metric.attribute_names))
        (series.observe if isinstance(series, Histogram) else series.inc)(value)

    metric.also_to = record
    return mirror


@cache
def _mirrors() -> list[Collector]:
    """They count for the whole process, as OpenTelemetry's do."""
    return [_mirrored(metric) for metric in METRICS]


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
            buckets=TURN_SECONDS,
        )
        ProcessCollector(registry=registry)
        for collector in self, *_mirrors():
            registry.register(collector)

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
