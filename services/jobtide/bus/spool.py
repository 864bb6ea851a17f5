"""A bounded file of events on their way to Kafka, and of the state that goes with them.

Both are written in one transaction, so a restart finds an event either spooled or not yet seen.
"""

import contextlib
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from jobtide.bus import spool_file
from jobtide.bus.publisher import Publisher
from jobtide.bus.set_aside import SetAside
from jobtide.bus.spool_file import ERRORS, Row, checksum, is_damage
from jobtide.bus.spool_rescue import rescue
from jobtide.events import CgroupSample, Event, codec
from jobtide.events.catalogue import TOPIC_OF
from jobtide.events.limits import violation
from jobtide.runtime.errors import InputError, JobtideError, OutageError
from jobtide.runtime.health import Health

Result = TypeVar("Result")

_BATCH = 2000
# What is held in memory while the disk takes nothing.
_MAX_OVERFLOW = 10_000
_WRONG_CHECKSUM = "its checksum is wrong"


class _Message(NamedTuple):
    """The columns of a row in the outbox."""

    is_sample: int
    topic: bytes
    key: bytes
    value: bytes


class Spool:
    """An outbox in SQLite. One thread may `put` events while another delivers them.

    Past `max_bytes` it drops the oldest samples, and then the oldest other events. A row that is
    damaged, or that Kafka can never take, goes to the file NAME.set-aside. A damaged file becomes
    NAME.damaged, and what can be read of it is copied to a new one.
    """

    def __init__(self, path: Path, max_bytes: int, health: Health) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._health = health
        self._aside = SetAside(path.with_suffix(".set-aside"), max_bytes // 8, health)
        self._lock = threading.Lock()
        self._has_new_events = threading.Event()
        self._overflow: deque[_Message] = deque()
        self._unsaved: dict[str, bytes | None] = {}
        # Rows up to this one are in Kafka, even if a full disk kept us from deleting them.
        self._delivered_id = 0
        try:
            self._db = spool_file.open_file(path)
        except ERRORS as error:
            if not is_damage(error):
                raise InputError(f"{path}: {error}") from None
            self._replace_file(error)

    def _replace_file(self, damage: Exception) -> None:
        """Raises JobtideError, which ends the service, if there can be no new file."""
        try:
            aside = self._path.rename(self._path.with_suffix(".damaged"))
            self._db = spool_file.open_file(self._path)
        except (OSError, sqlite3.Error) as error:
            raise JobtideError(f"{self._path} is damaged and cannot be replaced: {error}") from None
        delivered_id, self._delivered_id = self._delivered_id, 0
        try:
            copied, missing = rescue(aside, self._db)
            with self._db:
                self._db.execute("DELETE FROM outbox WHERE id <= ?", (delivered_id,))
        except (OSError, sqlite3.Error) as error:
            missing, fate = 0, f"its rows cannot be copied: {error}"
        else:
            fate = f"{copied} rows were rescued"
        reason = f"{self._path}: {damage}; it is kept as {aside.name}, and {fate}"
        self._health.lost("records_set_aside", max(missing, 1), reason)

    def _despite_damage(self, operation: Callable[[], Result]) -> Result:
        """Run it, and again on a new file if it meets damage. Raises sqlite3.Error."""
        try:
            return operation()
        except ERRORS as error:
            if not is_damage(error):
                raise
            self._db.close()
            self._replace_file(error)
        return operation()

    def state(
        self, problem_of: Callable[[str, bytes], str | None] = lambda key, value: None
    ) -> dict[str, bytes]:
        """The saved state. An entry is set aside if it is damaged or `problem_of` names a fault."""
        state = {}
        with self._lock:
            rows = self._despite_damage(lambda: spool_file.read(self._db, "state", -(1 << 63), -1))
            for row_id, key, value, expected in rows:
                is_whole = isinstance(key, bytes) and isinstance(value, bytes)
                problem: str | None = _WRONG_CHECKSUM
                if is_whole and expected in (None, checksum(key, value)):
                    problem = problem_of(name := key.decode(errors="replace"), value)
                if problem is None:
                    state[name] = value
                    continue
                self._aside.add("a job's saved state", problem, key=key, value=value)
                with contextlib.suppress(*ERRORS), self._db:
                    self._db.execute("DELETE FROM state WHERE rowid = ?", (row_id,))
        return state

    def put(self, events: Iterable[Event], state: Mapping[str, bytes | None]) -> None:
        """Store the events and the changed state; None deletes. It does not wait for Kafka."""
        messages = []
        for event in events:
            try:
                messages.append(_message_of(event))
            except ValueError as error:
                self._aside.add("an event", str(error), event=ascii(event))
        with self._lock:
            self._overflow += messages
            self._unsaved |= state
            try:
                self._despite_damage(self._write)
                self._health.clear_failure("spool")
            except sqlite3.Error as error:
                self._health.fail("spool", f"cannot write {self._path}: {error}")
                self._trim_overflow()
        self._has_new_events.set()

    def _write(self) -> None:
        with self._db:
            for message in self._overflow:
                spool_file.insert(self._db, "outbox", (None, *message), checksum(*message))
            for name, value in self._unsaved.items():
                key = name.encode(errors="replace")
                if value is None:
                    self._db.execute("DELETE FROM state WHERE key = CAST(? AS TEXT)", (key,))
                else:
                    spool_file.insert(self._db, "state", (None, key, value), checksum(key, value))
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
        oldest = "SELECT id FROM outbox WHERE (is_sample IS 1) = ? ORDER BY id LIMIT 100"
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
        if samples:
            self._health.lost("samples_dropped", samples, "the spool is full: it drops samples")
        if events:
            self._health.lost("events_dropped", events, "the spool is full: it drops events")

    def deliver(self, publisher: Publisher) -> int:
        """Send the oldest batch and forget it. Returns its size; raises OutageError."""
        with self._lock:
            try:
                rows = self._despite_damage(
                    lambda: spool_file.read(self._db, "outbox", self._delivered_id, _BATCH)
                )
            except sqlite3.Error as error:
                raise OutageError(f"cannot read {self._path}: {error}") from None
            db, unwritten = self._db, [] if rows else list(self._overflow)
        # They are set aside only once the rest is delivered, or each new try would do it again.
        refused: list[tuple[str, object, object, object]] = []
        publisher.on_unsendable = lambda topic, key, value, why: refused.append(
            (why, topic.encode(), key, value)
        )
        messages = unwritten.copy()
        for row in rows:
            message = _Message(*row[1:-1])
            if problem := _problem_of(row):
                refused.append((problem, message.topic, message.key, message.value))
            else:
                messages.append(message)
        for _, topic, key, value in messages:
            publisher.produce(topic.decode(), key, value, codec.headers_of(value))
        publisher.flush()
        for reason, its_topic, its_key, its_value in refused:
            self._aside.add(
                "a spooled event", reason, topic=its_topic, key=its_key, value=its_value
            )
        with self._lock:
            if unwritten:
                sent = set(map(id, unwritten))
                self._overflow = deque(each for each in self._overflow if id(each) not in sent)
            # The ids of a file that was replaced meanwhile may mean other rows.
            elif rows and db is self._db:
                self._forget(rows[-1][0])
        return len(rows or unwritten)

    def _forget(self, last_id: int) -> None:
        self._delivered_id = last_id

        def delete() -> None:
            with self._db:
                self._db.execute("DELETE FROM outbox WHERE id <= ?", (self._delivered_id,))
                self._used_bytes()

        with contextlib.suppress(sqlite3.Error):
            self._despite_damage(delete)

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


def _message_of(event: Event) -> _Message:
    """Raises ValueError if the event breaks a limit or cannot be encoded."""
    if problem := violation(event):
        raise ValueError(problem)
    topic = TOPIC_OF[type(event).__name__]
    is_sample = int(isinstance(event, CgroupSample))
    return _Message(is_sample, topic.encode(), event.key().encode(), codec.encode(event)[0])


def _problem_of(row: Row) -> str | None:
    """Why a row of the outbox must not be sent, or None."""
    _, *columns, expected = row
    if expected is not None:
        return None if checksum(*columns) == expected else _WRONG_CHECKSUM
    # A release without checksums wrote it, so only its content can tell.
    message = _Message(*columns)
    if not isinstance(message.value, bytes):
        return "its value is no Avro"
    try:
        own = _message_of(codec.decode(message.value, None))
    except ValueError as error:
        return str(error)
    is_consistent = (own.topic, own.key) == (message.topic, message.key)
    return None if is_consistent else "its topic or key is not its event's"
