"""Closing zeros: a count that ends gets one zero, so that its graph comes down before it stops."""

from collections.abc import Sequence

from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import ClosingZero
from jobtide.metrics.catalogue.job_series import UNKNOWN_JOBS
from jobtide.metrics.catalogue.lookup import CLOSING_ZEROS, kind_at
from jobtide.metrics.points import Point

# How long a count waits for a complete poll. It bounds the memory of a pool that never has one.
_MAX_WAIT_CYCLES = 60


class ClosingZeros:
    """Remembers the counts that were written, to give each its zero once a complete poll lacks it.

    The catalogue says which series are such counts.
    """

    def __init__(self, interval: int) -> None:
        self._max_wait_seconds = _MAX_WAIT_CYCLES * interval
        # The last cycle and point of each count, by path.
        self._last_seen: dict[str, tuple[int, Point]] = {}

    def after(self, cycle: int, points: Sequence[Point], answered: set[str]) -> list[Point]:
        """The zeros to write beside a cycle's points. `answered` has the origins that answered.

        It is called once for each cycle that is written, in order.
        """
        in_doubt = _origins_with_unknown_jobs(points)
        seen = {point.path: (cycle, point) for point in points if point.series in CLOSING_ZEROS}
        zeros = []
        for path, (last_cycle, point) in self._last_seen.items():
            if path in seen:
                continue
            needs_jobs = _needs_jobs(point)
            may_still_exist = needs_jobs and point.origin in in_doubt
            if point.origin in answered and not may_still_exist:
                zeros.append(point._replace(value=0))
            elif cycle - last_cycle < self._max_wait_seconds:
                seen[path] = last_cycle, point
        self._last_seen = seen
        return zeros


def _origins_with_unknown_jobs(points: Sequence[Point]) -> set[str]:
    kind, series = kinds.JOIN.path, UNKNOWN_JOBS.name
    return {
        each.origin for each in points if each.kind == kind and each.series == series and each.value
    }


def _needs_jobs(point: Point) -> bool:
    """Whether the count, or the name of its group, comes from the jobs' ads."""
    counts_jobs = CLOSING_ZEROS[point.series] is ClosingZero.NEEDS_JOBS
    return counts_jobs or not kind_at(point.kind).is_named_by_slots
