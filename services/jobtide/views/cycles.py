"""Whole cycles from the stream of Metric events."""

from jobtide.bus.events import Metric

# Partitions are read at different speeds, but not this different.
_MAX_OPEN_CYCLES = 100


class CycleCollector:
    def __init__(self, first: int = 0) -> None:
        self._first = first
        self._open: dict[int, dict[str, float]] = {}

    def add(self, metric: Metric) -> dict[str, float] | None:
        """The cycle's values by path, if this point completes it. No cycle comes twice."""
        if metric.cycle < self._first:
            return None
        values = self._open.setdefault(metric.cycle, {})
        values[metric.path] = metric.value
        if len(self._open) > _MAX_OPEN_CYCLES:
            del self._open[min(self._open)]
        if len(values) < metric.cycle_points:
            return None
        self._first = metric.cycle + 1
        self._open = {cycle: each for cycle, each in self._open.items() if cycle > metric.cycle}
        return values
