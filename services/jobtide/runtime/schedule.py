"""When cycles begin."""

import time
from collections.abc import Callable, Iterator
from threading import Event

# Less than this between two clocks, or as a step of one, is no skew.
MIN_SKEW_SECONDS = 5


def cycle_at(now: float, interval: int) -> int:
    return int(now // interval) * interval


def cycles(
    interval: int, stop: Event, first: int | None = None, clock: Callable[[], float] = time.time
) -> Iterator[int]:
    """The present cycle at once, then each later one as it begins.

    Work between two steps never overlaps: a cycle that began meanwhile starts late, and one that
    also ended meanwhile is left out. If the clock is set back, the cycles follow it: waiting for it
    to catch up would leave a gap as long as the step.
    """
    cycle = cycle_at(clock(), interval) if first is None else first
    while not stop.is_set():
        yield cycle
        while 0 < (left := cycle + interval - clock()) <= interval + MIN_SKEW_SECONDS:
            if stop.wait(min(left, 1)):
                return
        cycle = cycle_at(clock(), interval)
