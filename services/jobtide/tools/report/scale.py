"""How the plots and the page show numbers, and the scale that runtimes and requests share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jobtide.tools.report.tally import Spread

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


def amount(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    is_whole = value >= 100 or value == int(value)
    return f"{value:,.{0 if is_whole else 1 if value >= 1 else 2}f}"


def drawn(seconds: float) -> float:
    """A logarithmic scale has no zero."""
    return max(seconds, 1)


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def covering(cls, spreads: Sequence[Spread]) -> "Scale":
        """Every value, and at least two ticks."""
        values = [
            drawn(value)
            for each in spreads
            for value in (each.requested_seconds, each.low, each.high, *each.outliers)
        ]
        least, most = min(values, default=60), max(values, default=3600)
        below = max(tick for tick, _ in _TICKS[:-1] if tick <= least)
        above = min(tick for tick, _ in _TICKS if tick > below)
        return cls(below / _MARGIN, max(most, above) * _MARGIN)

    def ticks(self, at_most: int) -> list[tuple[int, str]]:
        ticks = [tick for tick in _TICKS if self.low <= tick[0] <= self.high]
        return ticks[:: math.ceil(len(ticks) / at_most)]

    def share(self, seconds: float) -> float:
        return math.log(drawn(seconds) / self.low) / math.log(self.high / self.low)
