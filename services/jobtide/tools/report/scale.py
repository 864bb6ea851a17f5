"""How the plots and the page show numbers, times and durations."""

import math
import time
from collections.abc import Sequence

from msgspec import Struct

from jobtide.tools.report.tally import RuntimeSpread

_TICKS = (
    (1, "1 s"),
    (10, "10 s"),
    (60, "1 min"),
    (600, "10 min"),
    (3600, "1 h"),
    (6 * 3600, "6 h"),
    (86400, "1 d"),
    (7 * 86400, "7 d"),
    (60 * 86400, "60 d"),
    (365 * 86400, "1 y"),
)
_MARGIN = 1.4


def format_amount(value: float | None) -> str:
    """A number with thousands separators, and with more decimals the smaller it is."""
    if value is None:
        return "\N{EN DASH}"
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    if value >= 1:
        return f"{value:,.1f}"
    return f"{value:,.2f}"


def local_time(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(epoch))


def plottable(seconds: float) -> float:
    """A duration raised to at least one second, because a logarithmic scale has no zero."""
    return max(seconds, 1)


class LogScale(Struct, frozen=True):
    """The logarithmic scale, in seconds, that the axes of runtime and request share."""

    low: float
    high: float

    @classmethod
    def covering(cls, spreads: Sequence[RuntimeSpread]) -> "LogScale":
        """A scale that holds every value, and at least two ticks."""
        values = [
            plottable(value)
            for each in spreads
            for value in (each.requested_seconds, each.low, each.high, *each.outliers)
        ]
        least, most = min(values, default=60), max(values, default=3600)
        first_tick = max(tick for tick, _ in _TICKS[:-1] if tick <= least)
        second_tick = min(tick for tick, _ in _TICKS if tick > first_tick)
        return cls(first_tick / _MARGIN, max(most, second_tick) * _MARGIN)

    def ticks(self, at_most: int) -> list[tuple[int, str]]:
        """Each tick's seconds and label."""
        ticks = [(seconds, label) for seconds, label in _TICKS if self.low <= seconds <= self.high]
        return ticks[:: math.ceil(len(ticks) / at_most)]

    def position(self, seconds: float) -> float:
        """Where a duration lies on the scale, from 0 to 1."""
        return math.log(plottable(seconds) / self.low) / math.log(self.high / self.low)
