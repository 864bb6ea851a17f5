"""Closing zeros: a count that ends gets one zero, so that its graph comes down before it stops."""

from collections.abc import Sequence

from msgspec.structs import replace

from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import ClosingZero
from jobtide.metrics.catalogue.job_series import UNKNOWN_JOBS
from jobtide.metrics.catalogue.lookup import CLOSING_ZEROS, kind_at
from jobtide.metrics.points import OTHER, Point

# How long a count waits for a complete poll. It bounds the memory of a pool that never has one.
_MAX_WAIT_CYCLES = 60


class ClosingZeros:
    """Remembers the counts that were written, to give each its zero once a complete poll lacks it.

    The catalogue says which series are such counts.
    """

    def __init__(self, interval: int) -> None:
        self._max_wait_seconds = _MAX_WAIT_CYCLES * interval
        # The last point of each count, by path.
        self._last_seen: dict[str, Point] = {}
        self._last_cycle = 0
        # The last cycle of each count that waits for a complete poll.
        self._waiting: dict[str, int] = {}

    def after(self, cycle: int, points: Sequence[Point], answered: set[str]) -> list[Point]:
        """The zeros to write beside a cycle's points. `answered` has the origins that answered.

        It is called once for each cycle that is written, in order.
        """
        seen = {point.path: point for point in points if point.series in CLOSING_ZEROS}
        absent = [point for path, point in self._last_seen.items() if path not in seen]
        zeros, waiting = [], {}
        doubts = _Doubts(points if absent else ())
        for point in absent:
            if doubts.may_be_folded(point):
                continue
            last_cycle = self._waiting.get(point.path, self._last_cycle)
            if point.origin in answered and not doubts.may_be_uncounted(point):
                zeros.append(replace(point, value=0))
            elif cycle - last_cycle < self._max_wait_seconds:
                seen[point.path], waiting[point.path] = point, last_cycle
        self._last_seen, self._last_cycle, self._waiting = seen, cycle, waiting
        return zeros


class _Doubts:
    """What a cycle's points show of counts that may still exist, though they are not written."""

    def __init__(self, points: Sequence[Point]) -> None:
        self._with_unknown_jobs = _origins_with_unknown_jobs(points)
        self._written = {(each.origin, each.kind, each.series) for each in points}
        marker = f".{OTHER}."
        self._others = {each.path for each in points if marker in each.path}

    def may_be_folded(self, point: Point) -> bool:
        """Whether its group may have been added into `_other`."""
        if not self._others:
            return False
        return f"{point.path.rsplit('.', 2)[0]}.{OTHER}.{point.series}" in self._others

    def may_be_uncounted(self, point: Point) -> bool:
        """Whether it may be missing only because some jobs are unknown."""
        if point.origin not in self._with_unknown_jobs:
            return False
        return _needs_jobs(point) or (point.origin, point.kind, point.series) not in self._written


def _origins_with_unknown_jobs(points: Sequence[Point]) -> set[str]:
    kind, series = kinds.JOIN.path, UNKNOWN_JOBS.name
    return {
        each.origin for each in points if each.kind == kind and each.series == series and each.value
    }


def _needs_jobs(point: Point) -> bool:
    """Whether the count, or the name of its group, comes from the jobs' ads."""
    counts_jobs = CLOSING_ZEROS[point.series] is ClosingZero.NEEDS_JOBS
    return counts_jobs or not kind_at(point.kind).is_named_by_slots
