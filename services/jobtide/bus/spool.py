"""A bounded file of events on their way to Kafka, and of the state that goes with them.

Both are written in one transaction, so a restart finds an event either spooled or not yet seen.
The tables are a stored format: `user_version` numbers it.
"""

import contextlib
import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from jobtide.bus.publisher import Publisher
from jobtide.events import CgroupSample, Event, codec
from jobtide.events.catalogue import TOPIC_OF
from jobtide.runtime.errors import InputError, OutageError
from jobtide.runtime.health import Health

log = logging.getLogger(__name__)

_VERSION = 1
_BATCH = 2000
# What is held in memory while the disk takes nothing.
_MAX_OVERFLOW = 10_000
_SET_UP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 100;
PRAGMA journal_size_limit = 500000;
PRAGMA cache_size = -500;
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, is_sample INTEGER, topic TEXT, key BLOB, value BLOB);
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value BLOB);
PRAGMA user_version = {_VERSION};
"""


class _Message(NamedTuple):
    is_sample: bool
    topic: str
    key: bytes
    value: bytes


class Spool:
    """An outbox in SQLite. One thread may `put` events while another delivers them.

    Past `max_bytes` it drops the oldest samples, and then the oldest other events.
    """

    def __init__(self, path: Path, max_bytes: int, health: Health) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._health = health
        self._lock = threading.Lock()
        self._has_new_events = threading.Event()
        self._overflow: deque[_Message] = deque()
        self._unsaved: dict[str, bytes | None] = {}
        # Rows up to this one are in Kafka, even if a full disk kept us from deleting them.
        self._delivered_id = 0
        try:
            self._db = self._open()
        except sqlite3.OperationalError as error:
            raise InputError(f"{path}: {error}") from None
        except sqlite3.DatabaseError as error:
            aside = path.rename(path.with_suffix(".damaged"))
            log.error("%s: %s; it is kept as %s", path, error, aside.name)
            self._db = self._open()

    def _open(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, check_same_thread=False)
        try:
            if db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise InputError(f"{self._path} was written by a later jobtide")
            db.executescript(_SET_UP)
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("the file is damaged")
        except Exception:
            db.close()
            raise
        return db

    def state(self) -> dict[str, bytes]:
        with self._lock:
            return dict(self._db.execute("SELECT key, value FROM state"))

    def put(self, events: Iterable[Event], state: Mapping[str, bytes | None]) -> None:
        """Store the events and the changed state; None deletes. It does not wait for Kafka."""
        messages = [
            _Message(
                isinstance(event, CgroupSample),
                TOPIC_OF[type(event).__name__],
                event.key().encode(),
                codec.encode(event)[0],
            )
            for event in events
        ]
        with self._lock:
            self._overflow += messages
            self._unsaved |= state
            try:
                self._write()
                self._health.clear_failure("spool")
            except sqlite3.Error as error:
                self._health.fail("spool", f"cannot write {self._path}: {error}")
                self._trim_overflow()
        self._has_new_events.set()

    def _write(self) -> None:
        with self._db:
            self._db.executemany("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?)", self._overflow)
            self._db.executemany("REPLACE INTO state VALUES (?, ?)", self._unsaved.items())
            gone = [(key,) for key, value in self._unsaved.items() if value is None]
            self._db.executemany("DELETE FROM state WHERE key = ?", gone)
            samples, events = self._trim(is_sample=True), self._trim(is_sample=False)
        self._count_dropped(samples, events)
        self._overflow.clear()
        self._unsaved.clear()

    def _used_bytes(self) -> int:
        query = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        used: int = self._db.execute(query).fetchone()[0]
        self._health.gauges["spool_used_ratio"] = used / self._max_bytes
        return used

    def _trim(self, is_sample: bool) -> int:
        oldest = "SELECT id FROM outbox WHERE is_sample = ? ORDER BY id LIMIT 100"
        dropped = 0
        while self._used_bytes() > self._max_bytes:
            done = self._db.execute(f"DELETE FROM outbox WHERE id IN ({oldest})", (is_sample,))
            if not done.rowcount:
                break
            dropped += done.rowcount
        return dropped

    def _trim_overflow(self) -> None:
        if len(self._overflow) > _MAX_OVERFLOW:
            events = [message for message in self._overflow if not message.is_sample]
            kept = events[-_MAX_OVERFLOW:]
            self._count_dropped(len(self._overflow) - len(events), len(events) - len(kept))
            self._overflow = deque(kept)

    def _count_dropped(self, samples: int, events: int) -> None:
        counters = self._health.counters
        if events or (samples and not counters["samples_dropped"]):
            log.warning("the spool is full: dropped %d samples and %d events", samples, events)
        counters["samples_dropped"] += samples
        counters["events_dropped"] += events

    def deliver(self, publisher: Publisher) -> int:
        """Send the oldest batch and forget it. Returns its size; raises OutageError."""
        with self._lock:
            query = "SELECT * FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
            rows = self._db.execute(query, (self._delivered_id, _BATCH)).fetchall()
            messages = [_Message(*row[1:]) for row in rows] or list(self._overflow)
        for _, topic, key, value in messages:
            publisher.produce(topic, key, value, codec.headers_of(value))
        publisher.flush()
        with self._lock:
            if rows:
                self._delivered_id = rows[-1][0]
                with contextlib.suppress(sqlite3.Error), self._db:
                    self._db.execute("DELETE FROM outbox WHERE id <= ?", (self._delivered_id,))
                    self._used_bytes()
            else:
                sent = set(map(id, messages))
                self._overflow = deque(each for each in self._overflow if id(each) not in sent)
        return len(messages)

    def keep_delivering(self, publisher: Publisher, finish: threading.Event) -> None:
        """Deliver events as they come, until `finish` is set and all are sent or Kafka fails."""
        while True:
            is_last = finish.is_set()
            self._has_new_events.clear()
            try:
                publisher.connect()
                sent = self.deliver(publisher)
                self._health.clear_failure("kafka")
                self._health.delivered()
                if sent:
                    continue
            except OutageError as error:
                self._health.fail("kafka", f"{error}; spooling to {self._path}")
                finish.wait(2)
            if is_last:
                return
            self._has_new_events.wait(0.5)
