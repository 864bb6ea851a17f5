"""Publishing to Kafka, with proof of delivery."""

import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from jobtide.bus.clients import BATCH_BYTES, Connection
from jobtide.bus.topic_configs import log_topic_differences
from jobtide.bus.topics import ensure_topics
from jobtide.events import Event, codec
from jobtide.events.catalogue import TOPIC_OF
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.services import Service
from jobtide.runtime.settings import Registry, Settings

_RETRY_PAUSES_SECONDS = (0.2, 1.0)
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


class _SiteIds:
    """Swaps the built-in schema id of a value for the one in the site's registry."""

    def __init__(self, settings: Registry) -> None:
        from jobtide.bus.registry import SiteRegistry

        self._registry = SiteRegistry(settings)
        self._site_prefixes: dict[bytes, bytes] = {}

    def with_site_id(self, value: bytes) -> bytes:
        if (ours := value[: codec.PREFIX_BYTES]) not in self._site_prefixes:
            self._site_prefixes[ours] = codec.prefix(
                self._registry.id_of(*codec.built_in_schema(value))
            )
        return self._site_prefixes[ours] + value[codec.PREFIX_BYTES :]

    def with_built_in_id(self, value: bytes) -> bytes:
        ours = next(
            ours for ours, theirs in self._site_prefixes.items() if value.startswith(theirs)
        )
        return ours + value[codec.PREFIX_BYTES :]


class Publisher:
    """A Sink that writes to Kafka. It connects when first used, and again after any failure.

    A message that can never be written, being too large or impossible to encode, is no outage: it
    goes to `on_unsendable`, which by default counts it as lost.
    """

    def __init__(self, service: Service, settings: Settings, health: Health) -> None:
        self._service = service
        self._settings = settings
        self._health = health
        self._connection = Connection(settings)
        self._refused: list[tuple[KafkaError, Message]] = []
        self._producer = self._new_producer()
        self._has_topics = False
        self._unflushed = 0
        self._site_ids = _SiteIds(settings.registry) if settings.registry.url else None
        # Takes the topic, the key, the value if there is one, and the reason.
        self.on_unsendable: Callable[[str, bytes | None, bytes | None, str], None] = self.drop

    def drop(self, topic: str, key: bytes | None, value: bytes | None, reason: str) -> None:
        """Count a message that cannot be written as lost."""
        name = (key or b"")[:200].decode(errors="replace")
        self._health.lost("events_dropped", 1, f"dropped {name!r} for topic {topic}: {reason}")

    def _new_producer(self) -> Producer:
        refused = self._refused = []

        def on_refusal(error: KafkaError, message: Message) -> None:
            refused.append((error, message))

        return self._connection.producer(lambda c: Producer(c | {"on_delivery": on_refusal}))

    def connect(self) -> None:
        """Find or create the service's topics, unless that is done. Raises OutageError."""
        if not self._has_topics:
            ensure_topics(self._settings, self._service.topics, self._settings.topics.create)
            # Only `wrap` has no entry point, and it starts with every job.
            if self._service.entry_point:
                log_topic_differences(self._settings, self._service.topics)
            self._has_topics = True

    def partitions(self, topic: str) -> int:
        self.connect()
        name = self._settings.topics.prefix + topic
        deadline = time.monotonic() + self._connection.timeout
        while True:
            try:
                found = self._producer.list_topics(name, self._connection.timeout).topics[name]
            except KafkaException as error:
                raise self._failure("no answer", error) from None
            if found.error is None:
                return len(found.partitions)
            # A new topic takes a moment to reach every broker.
            if time.monotonic() > deadline:
                raise self._failure(f"topic {name}", found.error)
            time.sleep(0.2)

    def send(self, event: Event, partition: int = -1) -> None:
        self.send_with_key(event.key().encode(), event, partition)

    def send_with_key(self, key: bytes | None, event: Event, partition: int = -1) -> None:
        topic = TOPIC_OF[type(event).__name__]
        try:
            value, headers = (None, None) if event.is_tombstone() else codec.encode(event)
        except (ValueError, OverflowError, TypeError) as error:
            self.on_unsendable(topic, key, None, f"it cannot be encoded: {str(error)[:200]}")
            return
        self.produce(topic, key, value, headers, partition)

    def produce(
        self, topic: str, key: bytes | None, value: bytes | None, headers: Any, partition: int = -1
    ) -> None:
        """Queue an encoded message, and wait while the queue is full. Raises OutageError."""
        if not self._has_topics:
            self.connect()
        name = self._settings.topics.prefix + topic
        sent = self._site_ids.with_site_id(value) if self._site_ids and value else value
        while True:
            try:
                self._producer.produce(name, sent, key, partition, headers=headers)
                self._unflushed += 1
                return
            except BufferError:
                self._wait_for_room()
            except KafkaException as error:
                if not _is_oversized(error.args[0], key, value):
                    raise self._failure(f"cannot write to {name}", error) from None
                self.on_unsendable(topic, key, value, error.args[0].str())
                return

    def _wait_for_room(self) -> None:
        self._producer.poll(0.05)
        self._health.heartbeat()
        self._give_up_on_time_out()

    def _give_up_on_time_out(self) -> None:
        """librdkafka has already retried these for as long as it was told to."""
        for error, message in self._refused:
            if error.code() == KafkaError._MSG_TIMED_OUT:
                raise self._failure(f"cannot write to {message.topic()}", error)

    def flush(self) -> None:
        for pause in (*_RETRY_PAUSES_SECONDS, None):
            self._drain()
            if not self._refused:
                break
            error, first = self._refused[0]
            if pause is None:
                raise self._failure(f"cannot write to {first.topic()}", error)
            time.sleep(pause)
            self._send_refused_again()
        self._health.counters["events_published"] += self._unflushed
        self._unflushed = 0

    def _drain(self) -> None:
        # flush() also returns 0 when deliveries failed: only the reports tell.
        try:
            while self._producer.flush(0.5):
                self._health.heartbeat()
                self._give_up_on_time_out()
        except KafkaException as error:
            raise self._failure("cannot write", error) from None
        self._give_up_on_time_out()

    def _send_refused_again(self) -> None:
        refused = self._refused.copy()
        self._refused.clear()
        self._unflushed -= len(refused)
        for error, message in refused:
            topic = str(message.topic()).removeprefix(self._settings.topics.prefix)
            value, partition = message.value(), message.partition()
            if self._site_ids and value:
                value = self._site_ids.with_built_in_id(value)
            if _is_oversized(error, message.key(), value):
                self.on_unsendable(topic, message.key(), value, error.str())
                continue
            # Delivery reports do not keep the headers.
            headers = codec.headers_of(value) if value else None
            self.produce(
                topic, message.key(), value, headers, -1 if partition is None else partition
            )

    def _failure(self, what: str, error: KafkaError | KafkaException) -> OutageError:
        """Drop what is queued and start afresh: the caller sends it again or gives it up."""
        try:
            self._producer.purge(blocking=False)
            self._producer.poll(0)
        except KafkaException:
            pass  # a producer with a fatal error raises it again at every call
        self._producer = self._new_producer()
        self._has_topics = False
        self._unflushed = 0
        return self._connection.outage(what, error)


def _is_oversized(error: KafkaError, key: bytes | None, value: bytes | None) -> bool:
    """Whether the message is at fault. A topic that refuses a smaller one is set up wrongly."""
    size = len(key or b"") + len(value or b"")
    return error.code() in _TOO_LARGE and size > BATCH_BYTES
