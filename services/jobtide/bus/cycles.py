"""Reading the metrics topic a whole cycle at a time."""

import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jobtide.bus.reader import Reader
from jobtide.events import Metric
from jobtide.runtime.settings import Settings

# How far back a reader looks for the latest whole cycle.
LOOK_BACK_CYCLES = 4
# Partitions are read at different speeds, but not this different.
MAX_OPEN_CYCLES = 100


class WholeCycle(NamedTuple):
    cycle: int
    # By path.
    values: dict[str, float]


class CycleCollector:
    """Gathers points until it has all of a cycle's. It gives no cycle twice, and none late."""

    def __init__(self, first: int = 0) -> None:
        self._first = first
        self._open: dict[int, dict[str, float]] = {}

    def add(self, metric: Metric) -> WholeCycle | None:
        """The point's cycle, if the point completes it."""
        if metric.cycle < self._first:
            return None
        values = self._open.setdefault(metric.cycle, {})
        values[metric.path] = metric.value
        if len(self._open) > MAX_OPEN_CYCLES:
            del self._open[min(self._open)]
        if len(values) < metric.cycle_points:
            return None
        self._first = metric.cycle + 1
        self._open = {cycle: each for cycle, each in self._open.items() if cycle > metric.cycle}
        return WholeCycle(metric.cycle, values)


def whole_cycles(
    settings: Settings,
    since: float,
    stop: threading.Event | None,
    heartbeat: Callable[[], None] = lambda: None,
) -> Iterator[WholeCycle]:
    """The latest whole cycle, and then each new one until `stop`. Raises OutageError."""
    collector, latest = CycleCollector(), None
    with Reader(settings, "metrics", since=since) as reader:
        for event in reader.to_end():
            if isinstance(event, Metric):
                latest = collector.add(event) or latest
        if latest:
            yield latest
        while stop and not stop.is_set():
            heartbeat()
            if isinstance(metric := reader.poll(0.2), Metric) and (whole := collector.add(metric)):
                yield whole
