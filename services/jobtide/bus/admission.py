"""Whether a service takes an event that it has read from a topic."""

import time

from jobtide.events import Event, JobEfficiency, Metric
from jobtide.events.limits import violation

# Carbon keeps a point from the future in place of an old one, and a reader takes it for the latest.
_MAX_AHEAD_SECONDS = 600
# How far the reader's own clock is taken to be behind, if the record's timestamp says so.
_MAX_BEHIND_SECONDS = 7200
_RESULTS = (Metric, JobEfficiency)


def violation_at(event: Event, written: float) -> str | None:
    """Why the event is refused, or None. `written` is its record's timestamp, as a Unix time."""
    if isinstance(event, _RESULTS) and (ahead := event.cycle - time.time()) > _MAX_AHEAD_SECONDS:
        behind = min(written - time.time(), _MAX_BEHIND_SECONDS)
        if ahead > behind + _MAX_AHEAD_SECONDS:
            return f"a {type(event).__name__} is for cycle {event.cycle}, which is still to come"
    return violation(event)
