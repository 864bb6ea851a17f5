"""Whole cycles from the streams of Metric and JobEfficiency events."""

from jobtide.events import JobEfficiency, Metric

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


def idle_cores(job: JobEfficiency) -> float | None:
    used = job.cores_in_use()
    return None if used is None or job.cores is None else max(job.cores - used, 0)


class IdlestJobs:
    """The jobs with the most idle cores, in each of the last few cycles."""

    def __init__(self, count: int = 5) -> None:
        self._count = count
        self._cycles: dict[int, dict[str, JobEfficiency]] = {}

    def add(self, job: JobEfficiency) -> None:
        if idle_cores(job):
            jobs = self._cycles.setdefault(job.cycle, {})
            jobs[job.key()] = job
            if len(jobs) > 100 * self._count:
                self._cycles[job.cycle] = {each.key(): each for each in self.of(job.cycle)}
            if len(self._cycles) > _MAX_OPEN_CYCLES:
                del self._cycles[min(self._cycles)]

    def of(self, cycle: int) -> list[JobEfficiency]:
        jobs = self._cycles.get(cycle, {}).values()
        return sorted(jobs, key=lambda job: (-(idle_cores(job) or 0), job.key()))[: self._count]
