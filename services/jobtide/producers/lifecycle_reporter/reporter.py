"""Reporting one job event log: read a batch, publish its events, and save the progress."""

import logging
import socket
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from jobtide.bus.sink import Sink, deliver
from jobtide.events import Event, Finding, FindingKind
from jobtide.events.limits import violation
from jobtide.producers.lifecycle_reporter.dag_managers import (
    manager_log_of,
    manager_of,
    read_manager_submits,
)
from jobtide.producers.lifecycle_reporter.entries import LogEntry
from jobtide.producers.lifecycle_reporter.following import FilePosition, LogFollower
from jobtide.producers.lifecycle_reporter.log_state import LogState
from jobtide.producers.lifecycle_reporter.states import LogInterpreter
from jobtide.runtime.settings import Lifecycle

log = logging.getLogger(__name__)

# The state lists every queued job and can be megabytes, so it is not saved after every batch.
_SAVE_SECONDS = 5


class Progress(Struct):
    """How far one log is reported. A stored format: only add fields, with defaults."""

    version: int = 1
    positions: list[FilePosition] = field(default_factory=list, name="places")
    state: LogState = field(default_factory=LogState, name="memory")


class LogReporter:
    """Publishes the lifecycle events of one job event log, at least once.

    Progress is saved only after the sink has stored the events. A restart may send some of them
    again, with the same ids.
    """

    def __init__(
        self, path: Path, settings: Lifecycle, progress: Progress, save: Callable[[Progress], None]
    ) -> None:
        self._follower = LogFollower(path)
        self._path = path
        self._progress = progress
        self._save = save
        self._next_save = 0.0
        self._is_saved = True
        self._undelivered: list[Event] = []
        self._manager_submits: list[LogEntry] = []
        self._interpreter = LogInterpreter(
            progress.state,
            settings,
            local_host=socket.gethostname(),
            is_dagman_log=path.name.endswith(".dagman.log"),
            manager_of=lambda entry: manager_of(entry, self._manager_submits),
        )

    def step(self, sink: Sink, wait: bool) -> bool:
        """Publish the next batch, and return whether there was one.

        `wait` is as for `LogFollower.read`. Raises InputError if the file is not a job event log.
        After an OutageError the next call sends the same batch again.
        """
        has_batch = bool(self._undelivered)
        if not has_batch:
            has_batch = self._read_batch(wait)
        deliver(self._undelivered, sink)
        self._undelivered = []
        if time.monotonic() >= self._next_save:
            self.save()
        return has_batch

    def save(self) -> None:
        """Save new progress, unless events are undelivered. Call it last. Raises OutageError."""
        if self._is_saved or self._undelivered:
            return
        self._save(self._progress)
        self._is_saved = True
        self._next_save = time.monotonic() + _SAVE_SECONDS

    def _read_batch(self, wait: bool) -> bool:
        batch = self._follower.read(self._progress.positions, wait)
        if batch.entries and (manager_log := manager_log_of(self._path)):
            self._manager_submits = read_manager_submits(manager_log)
        if batch.has_gap:
            problem = "was replaced, and the end of the old file may not have been read"
            self._add_finding(FindingKind.LOG_GAP, problem)
        if batch.unreadable:
            problem = f"has {batch.unreadable} entries that are no events"
            self._add_finding(FindingKind.ODD_LOG_ENTRY, problem)
        for event in self._interpreter.events(batch.entries, batch.lookahead):
            if broken_limit := violation(event):
                self._add_finding(
                    FindingKind.REFUSED_EVENT, f"has an entry that is refused: {broken_limit}"
                )
            else:
                self._undelivered.append(event)
        if batch.positions != self._progress.positions:
            self._progress.positions = batch.positions
            self._is_saved = False
        return bool(batch.entries or batch.unreadable)

    def _add_finding(self, kind: FindingKind, problem: str) -> None:
        detail = f"{self._path} {problem}"
        log.warning("%s", detail)
        self._undelivered.append(Finding(kind=kind, scheduler="htcondor", detail=detail))
