"""The consumer loop on logs in memory, one step at a time.

tests/integration/test_consumer_loop.py holds it to the real loop.
"""

from collections import defaultdict

from confluent_kafka import Message, TopicPartition, murmur2

from jobtide.bus.partition import Partition, StageError
from jobtide.events import DeadLetter, codec
from jobtide.events.catalogue import TOPIC_OF, TOPICS


class MemoryLoop:
    """Runs real stages through the real codec. A log is named by its topic and partition."""

    def __init__(self, stages, partitions, health, now):
        self.count = partitions
        self.now = now
        self.logs = defaultdict(list)
        self.health = health
        self.inputs = []
        self._stages = {}
        self._commits = {}
        self._running = {}
        for topic, factory in stages.items():
            self.add_stage(topic, factory)

    def add_stage(self, topic, factory):
        self._stages[topic] = factory
        for at in [(topic, number) for number in range(self.size(topic))]:
            self.inputs.append(at)
            self._commits[at] = TopicPartition(*at, 0)
            self.restart(at)

    def size(self, topic):
        return TOPICS[topic].partitions or self.count

    def append(self, partition, event, key=None):
        topic, key = TOPIC_OF[type(event).__name__], key or event.key().encode()
        if partition < 0:
            partition = murmur2(key, self.size(topic))
        value, headers = (None, None) if event.is_tombstone() else codec.encode(event)
        self.append_bytes((topic, partition), value, headers, key)

    def append_bytes(self, at, value, headers=None, key=None):
        log, stamp = self.logs[at], (1, int(self.now * 1000))
        log.append(
            Message(*at, offset=len(log), key=key, value=value, headers=headers, timestamp=stamp)
        )

    def restart(self, at):
        last = self._commits[at]
        self._running[at] = Partition(at[0], last, last.offset, self._stages[at[0]], self.health)

    def add_partitions(self, count):
        """Grow every topic, and assign all partitions afresh as a rebalance does."""
        for at in self.inputs:
            self.commit(at)
        self.count = count
        self.inputs = [(topic, n) for topic in self._stages for n in range(self.size(topic))]
        for at in self.inputs:
            self._commits.setdefault(at, TopicPartition(*at, 0))
            self.restart(at)

    def pause(self, at):
        """Neither read nor tick the partition, as if its owner hung."""
        self.inputs.remove(at)

    def resume(self, at):
        self.inputs.append(at)

    def commit(self, at):
        if commit := self._running[at].to_commit():
            self._commits[at] = commit
            self._running[at].committed(commit)

    def step(self, at, crash_after=None):
        """Handle one message. A crash loses its outputs from that one on."""
        partition = self._running[at]
        if partition.position == len(self.logs[at]):
            return False
        message = self.logs[at][partition.position]
        try:
            events = partition.handle(message)
        except StageError as failure:
            events = partition.recover(failure)
        self._publish(partition, events[:crash_after], message.key())
        if crash_after is not None:
            self.restart(at)
        return True

    def _publish(self, partition, events, key_of_input=None):
        for event in events:
            key = key_of_input if isinstance(event, DeadLetter) else None
            self.append(partition.destination(event), event, key)

    def drain(self):
        while any([self.step(at) for at in self.inputs]):  # noqa: C419
            pass

    def wait(self, seconds):
        """Let time pass at the end of the logs."""
        self.drain()
        self.now += seconds
        for partition in map(self._running.get, self.inputs):
            if partition.is_due(self.now):
                try:
                    events = partition.tick(self.now)
                except StageError as failure:
                    events = partition.recover(failure)
                self._publish(partition, events)
        self.drain()
