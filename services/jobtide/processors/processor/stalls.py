"""When the rollup stops waiting for a partition's sums."""

import math
from typing import NamedTuple

from jobtide.processors.processor.cycle_sums import CycleSums
from jobtide.processors.processor.timing import RETURN_INTERVALS

_SILENT_INTERVALS = 2
_CONFIRM_INTERVALS = 1
# Together they outlast the 20 s in which Kafka gives a dead replica's partitions to another.
_MIN_SILENT_SECONDS = 25
_MIN_CONFIRM_SECONDS = 15
# The join closes a cycle within two intervals of a poll that may take one.
_LATE_INTERVALS = 4


class _Heard(NamedTuple):
    """A partition's last sums."""

    cycle: int
    epoch: float


class StallWatch:
    """Tells a partition that has stalled from one that is behind. Times are those of the log.

    A partition that is behind keeps sending older cycles, and is waited for. A silent one is first
    suspected, and given up only if it stays silent while the rollup is known to be running.
    """

    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._silent_seconds = max(_SILENT_INTERVALS * interval, _MIN_SILENT_SECONDS)
        self._confirm_seconds = max(_CONFIRM_INTERVALS * interval, _MIN_CONFIRM_SECONDS)
        self._heard: dict[int, _Heard] = {}
        # When an outage or a backlog was last seen. A join may then wait longer for its pollers.
        self._disturbed = -math.inf
        self._suspected: float | None = None
        self.due = math.inf

    def hear(self, partition: int, cycle: int, now: float) -> None:
        last = self._heard.get(partition)
        self._heard[partition] = _Heard(cycle, now)
        self._disturbed = min(self._disturbed, now)
        if last and now - cycle > _LATE_INTERVALS * self._interval:
            gained_seconds = (cycle - last.cycle) - (now - last.epoch)
            if gained_seconds > self._interval / 2:
                self._disturbed = now

    def completed(self, cycle: int, now: float) -> None:
        self._suspected = None
        if now - cycle <= _LATE_INTERVALS * self._interval:
            self._disturbed = -math.inf

    def pass_time(self, now: float) -> None:
        """Note a record's or a tick's time. Neither comes while Kafka or the processor is away."""
        if now - self.due > self._silent_seconds + self._confirm_seconds:
            self._disturbed, self._suspected = now, None

    def gives_up(self, number: int, cycle: CycleSums, now: float) -> bool:
        """Whether to close the oldest open cycle now. If not, `due` is when to ask again."""
        heard = (self._heard.get(partition) for partition in cycle.missing())
        times = [each.epoch for each in heard if each and each.cycle <= number]
        patience = self._disturbed + RETURN_INTERVALS * self._interval
        deadline = max(cycle.opened, patience, *times) + self._silent_seconds
        if now < deadline:
            self._suspected, self.due = None, deadline
            return False
        if self._suspected is None or self._suspected < deadline:
            self._suspected = now
        self.due = self._suspected + self._confirm_seconds
        return now >= self.due
