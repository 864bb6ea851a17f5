"""When cycles begin."""

import time
from collections.abc import Callable, Iterator
from threading import Event


def cycle_at(now: float, interval: int) -> int:
    return int(now // interval) * interval


def cycles(
    interval: int, stop: Event, first: int | None = None, clock: Callable[[], float] = time.time
) -> Iterator[int]:
    """The present cycle at once, then each later one as it begins.

    Work between two steps never overlaps: a cycle that began meanwhile starts late, and one that
    also ended meanwhile is left out. No cycle comes twice, even if the clock is set back.
    """
    cycle = cycle_at(clock(), interval) if first is None else first
    while not stop.is_set():
        yield cycle
        while (left := cycle + interval - clock()) > 0:
            if stop.wait(min(left, 1)):
                return
        cycle = cycle_at(clock(), interval)
