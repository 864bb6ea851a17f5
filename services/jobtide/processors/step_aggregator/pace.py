"""Telling a node that is up to date from one that delivers its spool."""

from msgspec import Struct

from jobtide.processors.step_aggregator.stored_types import Delay, Seconds

# Two readings that are closer than this give neither a rate nor a pace.
MIN_ELAPSED_SECONDS = 0.005
# How much the delays of two events may differ if both were sent as they happened.
_JITTER_SECONDS = 2


class Pace(Struct, array_like=True, gc=False):
    """How a node's events arrive: as they happen, or from its spool. It is a stored format.

    A delay is the broker's time less the node's, so it includes the error of the node's clock.
    Only a change in the delay tells a spool from a wrong clock.
    """

    delay: Delay
    # The delay of an event that is sent at once.
    usual_delay: Delay
    # For how long the events have come as they happened. None until there are two.
    live_seconds: Seconds | None = None

    def update(self, delay: float, elapsed: float) -> None:
        """Take in an event that happened `elapsed` seconds after the one before it."""
        if abs(elapsed) < MIN_ELAPSED_SECONDS:
            return
        if abs(delay - self.delay) <= min(elapsed / 2, _JITTER_SECONDS):
            self.usual_delay = delay
            self.live_seconds = round((self.live_seconds or 0) + elapsed, 3)
        else:
            self.usual_delay = min(self.usual_delay, delay)
            self.live_seconds = 0
        self.delay = delay
