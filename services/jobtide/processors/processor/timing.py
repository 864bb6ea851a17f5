"""The times that the join and the rollup share, and their guard against the processor's clock."""

import time

from jobtide.runtime.schedule import MIN_SKEW_SECONDS

# After an outage of Kafka the producers reconnect one by one. This is how long each may take.
RETURN_INTERVALS = 10
MAX_AHEAD_SECONDS = 600


def ahead_seconds(interval: int) -> int:
    """How far a cycle may be ahead of its record's timestamp before it is one of the future."""
    return min(max(2 * interval, MIN_SKEW_SECONDS), MAX_AHEAD_SECONDS)


class LogClock:
    """Converts between the processor's clock, which `tick` is given, and the log's timestamps.

    A tick comes only at the end of the log. So if the next record is stamped before the tick, the
    processor's clock is ahead by that much, and would close cycles early.
    """

    def __init__(self) -> None:
        self.ahead = 0.0
        self._ticked: float | None = None

    def at_tick(self, now: float) -> float:
        """The log's time, given the processor's."""
        self._ticked = now
        return now - self.ahead

    def at_record(self, epoch: float) -> bool:
        """Learn from a record's timestamp. True if the clock is further ahead than was known."""
        before = self.ahead
        if self._ticked is not None:
            self.ahead, self._ticked = max(self._ticked - epoch, 0), None
        elif before:
            # It has been corrected if a record looks younger than the lead.
            self.ahead = min(before, max(time.time() - epoch, 0))
        return self.ahead > before + MIN_SKEW_SECONDS
