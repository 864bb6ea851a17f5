"""How long a consumer has been behind, measured by its own clock alone."""

from collections import deque
from typing import NamedTuple

# A consumer that is further behind than this many probes learns nothing from more.
_MAX_MARKS = 10_000


class _Mark(NamedTuple):
    """Where the log ended at one time."""

    end: int
    time: float


class LagClock:
    """Times one partition's lag: for how long the oldest unread message has been known to wait."""

    def __init__(self) -> None:
        self._marks: deque[_Mark] = deque()

    def seconds(self, position: int, end: int, now: float) -> float:
        """Note the log's `end`, and return the lag of a consumer that is at `position`."""
        marks = self._marks
        if (not marks or end > marks[-1].end) and len(marks) < _MAX_MARKS:
            marks.append(_Mark(end, now))
        while marks and marks[0].end <= position:
            marks.popleft()
        if end <= position:
            marks.clear()  # the topic may have been made anew
        return now - marks[0].time if marks else 0
