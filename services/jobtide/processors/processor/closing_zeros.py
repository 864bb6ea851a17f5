"""A count that ends gets one zero, so that its graph comes down instead of just stopping."""

from collections.abc import Sequence

from jobtide.metrics.points import Point

_SLOT_COUNTS = (".Running", ".Cores")
_COUNTS = (*_SLOT_COUNTS, ".cores", ".measuredcores", ".gpus_held")
# Bounds the memory of a pool whose polls are never complete.
_PATIENCE_CYCLES = 60


class ClosingZeros:
    def __init__(self, interval: int) -> None:
        self._patience_seconds = _PATIENCE_CYCLES * interval
        self._last_seen: dict[str, tuple[int, Point]] = {}

    def after(self, cycle: int, points: Sequence[Point], answered: set[str]) -> list[Point]:
        """Zeros for the counts that a complete poll no longer has."""
        in_doubt = {
            point.origin
            for point in points
            if point.kind == "join" and point.path.endswith(".unknown") and point.value
        }
        seen = {point.path: (cycle, point) for point in points if point.path.endswith(_COUNTS)}
        zeros = []
        for path, (last, point) in self._last_seen.items():
            if path in seen:
                continue
            # Only the owners of slots are known without their jobs.
            needs_jobs = not (point.kind == "owner" and path.endswith(_SLOT_COUNTS))
            if point.origin in answered and not (needs_jobs and point.origin in in_doubt):
                zeros.append(point._replace(value=0))
            elif cycle - last < self._patience_seconds:
                seen[path] = last, point
        self._last_seen = seen
        return zeros
