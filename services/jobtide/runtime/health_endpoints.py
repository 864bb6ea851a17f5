"""/healthz, /livez and /metrics."""

import json
from collections.abc import Iterator, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobtide.runtime.health import CounterName, GaugeName, Health
from jobtide.runtime.http import PROMETHEUS_TEXT, Response, serve
from jobtide.runtime.settings import split_address


class _HealthCollector(Collector):
    """Each service's health, counters and gauges as Prometheus metrics."""

    def __init__(self, services: Sequence[Health]) -> None:
        self._services = services

    def collect(self) -> Iterator[Metric]:
        healthy = GaugeMetricFamily("jobtide_healthy", "as /healthz says", labels=["service"])
        for health in self._services:
            healthy.add_metric([health.service], float(not health.problems()))
        yield healthy
        for name in get_args(CounterName):
            counter = CounterMetricFamily(f"jobtide_{name}", name, labels=["service"])
            for health in self._services:
                counter.add_metric([health.service], health.counters[name])
            yield counter
        for name in get_args(GaugeName):
            gauge = GaugeMetricFamily(f"jobtide_{name}", name, labels=["service"])
            for health in self._services:
                if name in health.gauges:
                    gauge.add_metric([health.service], health.gauges[name])
            yield gauge


def serve_endpoints(address: str, services: Sequence[Health]) -> int:
    """Serve in the background, for as long as the process lives. Returns the port."""
    registry = CollectorRegistry()
    registry.register(_HealthCollector(services))
    ProcessCollector(registry=registry)

    def answer(path: str) -> Response:
        if path == "/metrics":
            return Response(200, PROMETHEUS_TEXT, generate_latest(registry))
        if path == "/healthz":
            problems = [f"{each.service}: {text}" for each in services for text in each.problems()]
        elif path == "/livez":
            problems = [f"{each.service}: stuck" for each in services if not each.is_alive()]
        else:
            return Response(404, "text/plain", b"try /healthz, /livez or /metrics\n")
        body = json.dumps({"ok": not problems, "problems": problems}) + "\n"
        return Response(503 if problems else 200, "application/json", body.encode())

    return serve(*split_address(address), answer)
