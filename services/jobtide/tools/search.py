"""Finding one job's events, on the bus or in files of JSON lines."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from jobtide.bus.reader import Reader
from jobtide.events import Event, codec, job_key
from jobtide.events.limits import violation
from jobtide.runtime.settings import Settings
from jobtide.runtime.text import lines_of, open_text

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Event)

# Most questions are about what runs now, so look at the recent past first.
_LOOK_BACK_SECONDS = (900, 3 * 3600, 86400)


def events_in(paths: Iterable[Path]) -> Iterator[Event]:
    """The events in files of JSON lines. One that breaks a limit is logged and skipped."""
    for path in paths:
        with open_text(path) as file:
            for number, line in enumerate(lines_of(file), 1):
                if not line.strip():
                    continue
                try:
                    event = codec.from_json_line(line)
                except codec.UndecodableError as error:
                    raise ValueError(f"line {number}: not a jobtide event: {error}") from None
                if reason := violation(event):
                    log.warning("passing over %s line %d: %s", path, number, reason)
                else:
                    yield event


def find_events(
    settings: Settings,
    topic: str,
    kind: type[E],
    key: str | Callable[[str], bool],
    began: Callable[[E], float | None],
) -> list[E]:
    """A job's events, back to when the latest of them says that it `began`.

    With the key itself, only its partition is read.
    """
    now = time.time()
    for since in (*(now - seconds for seconds in _LOOK_BACK_SECONDS), 0):
        if found := read_events(settings, topic, kind, key, since):
            start = (began(found[-1]) or 1) - 2 * settings.interval
            return read_events(settings, topic, kind, key, start) if 0 < since > start else found
    return []


def read_events(
    settings: Settings, topic: str, kind: type[E], key: str | Callable[[str], bool], since: float
) -> list[E]:
    with Reader(settings, topic, since=since, key=key, checked=True) as reader:
        return [event for event in reader.to_end() if isinstance(event, kind)]


def slurm_key(settings: Settings, job_id: str) -> str | Callable[[str], bool]:
    """Without the cluster's name, any partition may hold the job."""
    if settings.nodes.cluster:
        return job_key("slurm", settings.nodes.cluster, job_id)
    return lambda key: key.partition("#")[2] == job_id
