"""Publish each schedd's finished jobs, from a cursor that moves only once Kafka has them.

Each schedd is read in a thread of its own, so one that hangs misses its turns and delays no other.
"""

import logging
import queue
import threading
import time
from collections.abc import Callable

from jobtide.bus.sink import Sink, deliver
from jobtide.producers.history_poller.ads import HistoryAd, history_query
from jobtide.producers.history_poller.cursor import Cursor, Cursors, batch_after, request_after
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.schedule import cycle_at
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.interface import Answer, HistorySource

log = logging.getLogger(__name__)

# A long history can need more than the usual deadline, so each miss doubles it, up to this.
_MAX_PATIENCE = 32
_BACKFILL_PATIENCE = 4


class HistoryPoller:
    def __init__(
        self,
        source: HistorySource,
        sink: Sink,
        settings: Settings,
        health: Health,
        cursors: Cursors,
        save: Callable[[Cursors], None],
    ) -> None:
        self._source = source
        self._sink = sink
        self._settings = settings
        self._health = health
        self._cursors = cursors
        self._save = save
        self._answers: queue.SimpleQueue[Answer[HistoryAd]] = queue.SimpleQueue()
        self._turns = threading.Semaphore(settings.condor.parallel)
        # The cursor from which each schedd is being read.
        self._asking: dict[str, Cursor] = {}
        self._patience: dict[str, int] = {}

    def once(self) -> None:
        self._ask()
        while self._asking:
            self._take(self._answers.get())

    def run(self, stop: threading.Event) -> None:
        last_cycle = 0
        while not stop.is_set():
            self._health.heartbeat()
            if (cycle := cycle_at(time.time(), self._settings.interval)) != last_cycle:
                last_cycle = cycle
                self._ask()
            try:
                self._take(self._answers.get(timeout=0.2))
            except queue.Empty:
                continue

    def _ask(self) -> None:
        lists, schedds = self._source.find_schedds()
        for answer in lists:
            self._note_failure(answer.kind, answer.name, answer.error)
        backfill_from = int(time.time() - self._settings.history.backfill_days * 86400)
        for name in schedds:
            if name not in self._asking:
                # Kept even if the first read fails, so that the backfill's start stays put.
                cursor = self._cursors.schedds.setdefault(name, Cursor(epoch=backfill_from))
                self._asking[name] = cursor
                patience = self._patience.setdefault(name, 1 if cursor.last else _BACKFILL_PATIENCE)
                threading.Thread(
                    target=self._read, args=(name, cursor, patience), daemon=True
                ).start()

    def _read(self, name: str, cursor: Cursor, patience: int) -> None:
        timeout = patience * self._settings.query_timeout_seconds
        with self._turns:
            query, request = history_query(self._settings), request_after(cursor)
            self._answers.put(self._source.read_history(name, query, request, timeout))

    def _take(self, answer: Answer[HistoryAd]) -> None:
        cursor = self._asking.pop(answer.name)
        if self._note_failure(answer.kind, answer.name, answer.error):
            self._patience[answer.name] = min(2 * self._patience[answer.name], _MAX_PATIENCE)
            return
        del self._patience[answer.name]
        news = batch_after(answer, cursor, self._settings)
        try:
            self._sink.partitions("history")  # fails if Kafka is away, even with nothing to send
            deliver((*news.jobs, *news.findings), self._sink)
            if news.cursor != cursor:
                self._cursors.schedds[answer.name] = news.cursor
                self._save(self._cursors)
        except OutageError as error:
            self._health.fail("delivery", str(error))
            return
        for finding in news.findings:
            log.warning("%s", finding.detail)
        self._health.clear_failure("delivery")
        self._health.delivered()

    def _note_failure(self, kind: str, name: str, error: str | None) -> bool:
        if error:
            log.warning("%s %s: %s", kind, name, error)
            self._health.counters["source_failures"] += 1
        return bool(error)
