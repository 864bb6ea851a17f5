"""Follow HTCondor job event logs, and publish each job's changes of state.

Our place in a log is saved only after Kafka has its events. A restart may send some again, under
the same ids.
"""

import logging
import socket
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from jobtide.bus.sink import Sink, deliver
from jobtide.events import Event, Finding, FindingKind
from jobtide.producers.lifecycle_reporter.following import FilePosition, Follower
from jobtide.producers.lifecycle_reporter.log_format import SUBMIT
from jobtide.producers.lifecycle_reporter.states import Interpreter, Memory
from jobtide.runtime.settings import Lifecycle

log = logging.getLogger(__name__)

# The state lists every queued job, which can be megabytes.
_SAVE_SECONDS = 5


class Progress(Struct):
    """How far one log is reported. A stored format: only add fields, with defaults."""

    version: int = 1
    places: list[FilePosition] = field(default_factory=list)
    memory: Memory = field(default_factory=Memory)


class LogReporter:
    def __init__(
        self, path: Path, settings: Lifecycle, progress: Progress, save: Callable[[Progress], None]
    ) -> None:
        self._follower = Follower(path)
        self._path = path
        self._progress = progress
        self._save = save
        self._next_save = 0.0
        self._is_saved = True
        self._undelivered: list[Event] = []
        self._managers: list[tuple[float, int]] = []
        of_managers = path.name.endswith(".dagman.log")
        self._interpreter = Interpreter(
            progress.memory, settings, socket.gethostname(), of_managers, self._manager_at
        )

    def step(self, sink: Sink, wait: bool) -> bool:
        """Report the next batch. False if there was none. Raises OutageError."""
        has_news = bool(self._undelivered) or self._read(wait)
        deliver(self._undelivered, sink)
        self._undelivered = []
        if time.monotonic() >= self._next_save:
            self.save()
        return has_news

    def save(self) -> None:
        if not (self._is_saved or self._undelivered):
            self._save(self._progress)
            self._is_saved, self._next_save = True, time.monotonic() + _SAVE_SECONDS

    def _read(self, wait: bool) -> bool:
        batch = self._follower.read(self._progress.places, wait)
        entries = [entry for entry in batch.entries if entry]
        if entries and self._path.name.endswith(".nodes.log"):
            self._learn_managers()
        if batch.has_gap:
            self._find(
                FindingKind.LOG_GAP,
                "was replaced, and the end of the old file may not have been read",
            )
        if odd := len(batch.entries) - len(entries):
            self._find(FindingKind.ODD_LOG_ENTRY, f"has {odd} entries that are no events")
        self._undelivered += self._interpreter.events(entries, batch.ahead)
        self._is_saved &= batch.places == self._progress.places
        self._progress.places = batch.places
        return bool(batch.entries)

    def _find(self, kind: FindingKind, what: str) -> None:
        log.warning("%s %s", self._path, what)
        self._undelivered.append(
            Finding(kind=kind, scheduler="htcondor", detail=f"{self._path} {what}")
        )

    def _learn_managers(self) -> None:
        """X.nodes.log does not name its DAG, but X.dagman.log beside it does."""
        beside = self._path.with_name(self._path.name.removesuffix("nodes.log") + "dagman.log")
        entries = Follower(beside).read([], wait=False).entries
        self._managers = [(e.epoch, e.cluster) for e in entries if e and e.code == SUBMIT]

    def _manager_at(self, epoch: float) -> int | None:
        return max((cluster for began, cluster in self._managers if began <= epoch), default=None)
