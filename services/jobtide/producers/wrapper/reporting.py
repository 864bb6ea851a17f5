"""The work of the wrapper's reporting process: sending the events of the start and the end."""

import logging
import os
import threading
from collections.abc import Callable, Mapping

from jobtide.bus.sink import Printer, deliver
from jobtide.events import Event
from jobtide.events.limits import violation
from jobtide.producers.wrapper.events import WrappedJob
from jobtide.producers.wrapper.outcome import CommandOutcome
from jobtide.runtime.errors import JobtideError
from jobtide.runtime.health import Health
from jobtide.runtime.logs import start_logging
from jobtide.runtime.services import SERVICES
from jobtide.runtime.settings import Settings
from jobtide.runtime.settings_loader import load_settings

log = logging.getLogger(__name__)

# How long the start events may still take once the command has ended.
_START_GRACE_SECONDS = 0.7


def report_command(
    start_epoch: float,
    wait_for_outcome: Callable[[], CommandOutcome | None],
    events_file: str | None,
    flags: Mapping[str, str | None],
    description: Mapping[str, str | None],
) -> None:
    """Send the start events, wait for the command to end, and send the end events.

    Start events that could not be sent go again with the end events. Raises JobtideError or
    OSError if the settings are wrong or that last send fails.
    """
    settings = load_settings(flags, os.environ)
    start_logging(settings.log.level, settings.log.format)
    job = WrappedJob(os.environ, description, settings.lifecycle)
    unsent = _within_limits(job.start_events(start_epoch))

    def send_start_events() -> None:
        try:
            _send(unsent[:], events_file, settings)
            unsent.clear()
        except (JobtideError, OSError) as error:
            log.warning("%s", error)

    # In a thread, so that a slow broker cannot use up the time that the end events have.
    sender = threading.Thread(target=send_start_events, daemon=True)
    sender.start()
    outcome = wait_for_outcome()
    if outcome is not None:
        sender.join(_START_GRACE_SECONDS)
        _send(unsent + _within_limits(job.end_events(start_epoch, outcome)), events_file, settings)


def _within_limits(events: list[Event]) -> list[Event]:
    """Leave out an event that the job's ad or environment has taken beyond a limit."""
    kept = []
    for event in events:
        if problem := violation(event):
            log.warning("not reported: %s", problem)
        else:
            kept.append(event)
    return kept


def _send(events: list[Event], events_file: str | None, settings: Settings) -> None:
    if events_file:
        with open(events_file, "ab", buffering=0) as file:
            deliver(events, Printer(file))
    else:
        from jobtide.bus.publisher import Publisher

        # A new producer each time, or a long job would hold a connection to the broker for days.
        deliver(events, Publisher(SERVICES["wrap"], settings, Health("wrap", 1)))
