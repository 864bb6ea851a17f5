"""Delivery through the backlog, for the embedded broker, which cannot keep points for long."""

import contextlib
import logging
import math
import threading
import time
from collections import deque
from pathlib import Path

from jobtide.bus.backlog import Backlog, BatchState, Loss, claim_folder, stored_batches
from jobtide.consumers.graphite_forwarder.carbon import Carbon, UnreachableError
from jobtide.consumers.graphite_forwarder.delivery import OUTPUT
from jobtide.events import Finding, FindingKind
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.settings import CARBON_PORT, Settings, split_address

log = logging.getLogger(__name__)

_FOLDER_PREFIX = "graphite-backlog-"
_IDLE_SECONDS = 0.2
_RETRY_SECONDS = 1
_STOP_SECONDS = 1.5
# Small enough for a batch to be a small share of the least `graphite.backlog_bytes`.
_MAX_BATCH_LINES = 2000


def claim_backlog_folder(settings: Settings) -> Path | None:
    """The folder of this carbon's backlog. None, with a warning, if it cannot be had."""
    assert settings.graphite.address
    host, port = split_address(settings.graphite.address, CARBON_PORT)
    name = f"{_FOLDER_PREFIX}{host}-{port}"
    if folder := claim_folder(settings.state_directory, name, "points wait for carbon"):
        _warn_of_other_backlogs(folder)
    return folder


def _warn_of_other_backlogs(own: Path) -> None:
    for folder in own.parent.glob(f"{_FOLDER_PREFIX}*"):
        with contextlib.suppress(OSError):  # a lock file, or another user's
            batches = stored_batches(folder) if folder != own else []
            if points := sum(each.count for each in batches if each.state is BatchState.WAITING):
                log.warning("%d points for another carbon address wait in %s", points, folder)


class BacklogDelivery:
    """Puts the lines in the backlog, from which a thread of its own sends them.

    So the topic is read on while carbon is away or hangs, and an offset is safe at once.
    """

    def __init__(
        self, carbon: Carbon, folder: Path | None, settings: Settings, health: Health
    ) -> None:
        self.findings: deque[Finding] = deque()
        self._carbon = carbon
        self._folder = folder
        self._resend_seconds = settings.graphite.resend_seconds
        self._health = health
        self._backlog = Backlog(
            folder, settings.graphite.backlog_bytes, "graphite.backlog_bytes", self._note_loss
        )
        self._has_new_lines = threading.Event()
        self._is_closed = threading.Event()
        self._sender_error: Exception | None = None

    def deliver(self, lines: list[str], offsets: dict[int, int]) -> dict[int, int]:
        self._raise_sender_error()
        for start in range(0, len(lines), _MAX_BATCH_LINES):
            batch = lines[start : start + _MAX_BATCH_LINES]
            self._backlog.put("".join(batch).encode(), len(batch))
            self._has_new_lines.set()
        self._health.gauges["spool_used_ratio"] = self._backlog.used_ratio()
        if error := self._backlog.write_error:
            self._health.fail("backlog", f"{error}; points wait for carbon in memory only")
        else:
            self._health.clear_failure("backlog")
        return offsets

    def start(self) -> None:
        """Send in the background until `close`."""
        threading.Thread(target=self._keep_sending, name="carbon", daemon=True).start()

    def wait_until_sent(self, stop: threading.Event) -> None:
        """Once `stop` is set it waits only a moment more, and logs what is left."""
        deadline = math.inf
        while not self._backlog.is_all_sent() and time.monotonic() < deadline:
            self._raise_sender_error()
            if stop.is_set():
                deadline = min(deadline, time.monotonic() + _STOP_SECONDS)
            time.sleep(0.05)
        if not (points := self._backlog.waiting_count()):
            return
        if self._folder and not self._backlog.write_error:
            log.warning("%d points wait in %s for the next start", points, self._folder)
        else:
            log.error("up to %d points are lost: they waited for carbon in memory only", points)

    def close(self) -> None:
        self._is_closed.set()

    def send_waiting(self) -> bool:
        """Send all that waits, or check that carbon is still there. False if carbon failed."""
        try:
            self._carbon.send(b"")
            while not self._is_closed.is_set() and (oldest := self._backlog.oldest()):
                batch, lines = oldest
                self._carbon.send(lines)
                self._backlog.mark_sent(batch, time.time())
                self._health.counters["lines_sent"] += batch.count
                self._health.clear_failure("carbon")
                self._health.delivered(OUTPUT)
        except OutageError as error:
            # The window goes on when an idle connection was merely closed, as balancers do.
            self._backlog.rewind(restart_window=isinstance(error, UnreachableError))
            self._health.fail("carbon", str(error))
            return False
        self._health.clear_failure("carbon")
        self._backlog.expire(time.time(), self._resend_seconds)
        return True

    def _keep_sending(self) -> None:
        try:
            while not self._is_closed.is_set():
                self._has_new_lines.clear()
                if self.send_waiting():
                    self._has_new_lines.wait(_IDLE_SECONDS)
                else:
                    self._is_closed.wait(_RETRY_SECONDS)
        except Exception as error:
            self._sender_error = error
        finally:
            self._carbon.close()

    def _raise_sender_error(self) -> None:
        """A sender that has died ends the service."""
        if self._sender_error:
            raise self._sender_error

    def _note_loss(self, loss: Loss) -> None:
        if loss.kind is FindingKind.STATE_SET_ASIDE:
            self._health.counters["records_set_aside"] += 1
        detail = f"{loss.reason}: {loss.items} points are lost"
        self.findings.append(Finding(kind=loss.kind, detail=detail))
        if loss.items:
            self._health.lost("points_dropped", loss.items, f"points were lost: {loss.reason}")
