"""Everything that Kafka accepts, as it comes; and a way to send messages of our own."""

import contextlib
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition

from jobtide.events import CgroupSample, Event, Metric, codec
from jobtide.events.catalogue import TOPICS

CONSUMED = ("observations", "cgroups", "internal.sums", "metrics", "lifecycle")
_READ = (*CONSUMED, "history", "findings", "dead-letters")


class Record(NamedTuple):
    message: Message
    event: Event


class Tap:
    def __init__(self, settings):
        self.records = {topic: [] for topic in _READ}
        # Values by cycle, then by path without the prefix.
        self.metrics = {}
        # The topic, partition and offset of each corrupt message.
        self.corrupt = []
        self._sampled = set()
        self._prefix = settings.topics.prefix
        client = {
            "bootstrap.servers": settings.kafka["bootstrap.servers"],
            "reconnect.backoff.max.ms": 1000,
            "log_level": 0,
        }
        self._producer = Producer(client | {"enable.idempotence": True})
        self._consumer = Consumer(client | {"group.id": "tap", "enable.auto.commit": False})
        self._consumer.assign(
            [
                TopicPartition(self._prefix + topic, number, OFFSET_BEGINNING)
                for topic in _READ
                for number in range(TOPICS[topic].partitions or settings.topics.partitions)
            ]
        )

    def advance(self):
        for message in self._consumer.consume(5000, 0.2):
            if not message.error():
                with contextlib.suppress(codec.UndecodableError):
                    self._note(message, codec.decode(message.value(), message.headers()))

    def _note(self, message, event):
        self.records[message.topic().removeprefix(self._prefix)].append(Record(message, event))
        if isinstance(event, Metric):
            self.metrics.setdefault(event.cycle, {})[event.path.partition(".")[2]] = event.value
        elif isinstance(event, CgroupSample) and event.step is None:
            self._sampled.add((event.job_id, event.node))

    def events(self, topic):
        return [record.event for record in self.records[topic][:]]

    def cycles(self):
        return {cycle: values.copy() for cycle, values in self.metrics.copy().items()}

    def was_sampled(self, allocation):
        return (allocation.job_id, allocation.node) in self._sampled

    def send(self, messages, damage=None):
        """Copies of these, each to its own partition."""
        reports = []
        for each in messages:
            self._producer.produce(
                each.topic(),
                damage(each.value()) if damage else each.value(),
                each.key(),
                each.partition(),
                headers=each.headers(),
                on_delivery=lambda error, sent: reports.append((error, sent)),
            )
        self._producer.flush(180)
        assert [error for error, _ in reports] == [None] * len(messages)
        if damage:
            self.corrupt += [(m.topic(), m.partition(), m.offset()) for _, m in reports]

    def close(self):
        self._consumer.close()
