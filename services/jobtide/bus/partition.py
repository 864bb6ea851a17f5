"""One assigned partition: its stage, its position, and what to commit for it."""

import logging
import time
from collections.abc import Sequence

import msgspec
from confluent_kafka import Message, TopicPartition

from jobtide.bus.clients import MAX_MESSAGE_BYTES
from jobtide.bus.stage import RecordPosition, StageFactory
from jobtide.events import DeadLetter, Event, Finding, FindingKind, PollEnd, codec
from jobtide.events.catalogue import TOPIC_OF, TOPICS
from jobtide.runtime.health import Health

log = logging.getLogger(__name__)


class _Metadata(msgspec.Struct):
    """Kept with each commit, so it is a stored format: only add fields, with defaults."""

    # The first offset that was not yet handled.
    handled: int = 0
    note: str = ""


class Partition:
    """One assigned partition: it decodes each message for its stage, and knows what to commit.

    The committed offset is where the stage's replay must begin, which can be far behind what was
    handled. The commit's metadata holds how far that was, and the stage's own note.
    """

    def __init__(
        self, topic: str, last: TopicPartition, start: int, factory: StageFactory, health: Health
    ) -> None:
        """`last` is the last commit, and `start` the offset that reading will begin at."""
        try:
            metadata = msgspec.json.decode(last.metadata or "{}", type=_Metadata)
        except msgspec.DecodeError:  # an operator's tool moved the offsets
            metadata = _Metadata()
        self.topic = topic
        self.stage = factory(last.partition, metadata.note)
        self._name, self._number = last.topic, last.partition
        self._health = health
        self._start = self._position = start
        self._handled = metadata.handled
        self._committed = (start, last.metadata)

    def at(self, offset: int) -> TopicPartition:
        return TopicPartition(self._name, self._number, offset)

    def destination(self, event: Event) -> int:
        """The partition for one of the stage's outputs; -1 leaves it to the key."""
        return self._number if isinstance(event, PollEnd) else -1

    def lag(self, end: int) -> int:
        return max(end - self._position, 0)

    def is_due(self, now: float) -> bool:
        due = self.stage.due()
        return due is not None and due <= now

    def handle(self, message: Message) -> Sequence[Event]:
        """The events to publish. It never raises: a bad message gives a dead letter."""
        offset = message.offset() or 0
        expected, self._position = self._position, offset + 1
        if offset == expected:
            return self._apply(message, offset)
        return [*self._offset_jumped(expected, offset), *self._apply(message, offset)]

    def _offset_jumped(self, expected: int, offset: int) -> list[Finding]:
        if offset < expected:  # the topic was made anew
            self._start = self._handled = offset
        elif TOPICS[self.topic].is_compacted:
            return []
        self._health.counters["offsets_lost"] += abs(offset - expected)
        detail = (
            f"{self._name} partition {self._number} no longer has offset {expected}; "
            f"reading resumes at {offset}, the oldest"
        )
        return [Finding(kind=FindingKind.OFFSET_EXPIRED, detail=detail)]

    def _apply(self, message: Message, offset: int) -> Sequence[Event]:
        is_replay = offset < self._handled
        try:
            event = codec.decode(message.value(), message.headers())
            if TOPIC_OF[type(event).__name__] != self.topic:
                raise codec.UndecodableError(f"a {type(event).__name__} does not belong here")
            # A producer's clock may be ahead, and must not close cycles early.
            epoch = min(message.timestamp()[1] / 1000, time.time())
            return self.stage.handle(event, RecordPosition(offset, epoch, is_replay))
        except codec.UndecodableError as error:
            reason = str(error)
        except Exception as error:
            # Replaying it would fail the same way for ever.
            log.exception("cannot handle %s offset %d", self._name, offset)
            reason = f"cannot be handled: {error!r}"
        return () if is_replay else [self._dead_letter(message, offset, reason)]

    def _dead_letter(self, message: Message, offset: int, reason: str) -> DeadLetter:
        value = message.value()
        if value and len(value) > MAX_MESSAGE_BYTES // 2:
            value, reason = None, f"{reason}; too large to copy, so read it at its offset"
        try:
            headers = dict(message.headers() or ())
        except (UnicodeError, SystemError):  # a header's name is not UTF-8
            headers = {}
        return DeadLetter(
            topic=self._name,
            partition=self._number,
            offset=offset,
            reason=reason,
            value=value,
            headers={k: v if isinstance(v, bytes) else b"" for k, v in headers.items()},
        )

    def to_commit(self) -> TopicPartition | None:
        """The offset and metadata to commit, or None if the last commit still stands."""
        offset, note = self.stage.checkpoint()
        offset = self._position if offset is None else min(offset, self._position)
        offset = max(offset, self._start)
        metadata = msgspec.json.encode(_Metadata(max(self._position, self._handled), note)).decode()
        if (offset, metadata) == self._committed:
            return None
        return TopicPartition(self._name, self._number, offset, metadata)

    def committed(self, at: TopicPartition) -> None:
        self._committed = (at.offset, at.metadata)
