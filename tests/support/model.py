"""The processor's real stages and codec on logs in memory, one step at a time."""

from collections import defaultdict

from confluent_kafka import Message, TopicPartition, murmur2

from jobtide.bus.partition import Partition
from jobtide.bus.polls import publish_poll
from jobtide.events import Finding, Metric, codec
from jobtide.events.catalogue import TOPIC_OF
from jobtide.processors.processor import service as processor
from jobtide.processors.step_aggregator.stage import AggregatorStage
from jobtide.runtime.health import Health
from jobtide.sources.selection import poll_of
from tests.support.ads import NOW


class Recorder:
    """A Sink that keeps (partition, event)."""

    def __init__(self, partitions=1):
        self.count = partitions
        self.sent = []

    def partitions(self, topic):
        return self.count

    def send(self, event, partition=-1):
        self.sent.append((partition, event))

    def flush(self):
        pass

    @property
    def events(self):
        return [event for _, event in self.sent]


class Model:
    def __init__(self, settings, partitions=2):
        self.count = partitions
        self.now = NOW
        self._settings = settings
        self.logs = defaultdict(list)
        self.health = Health("model", 60)
        self._stages = dict(processor.service(settings, self.health).stages)
        if settings.has_nodes:
            self._stages["cgroups"] = lambda number, note: AggregatorStage(
                note, self.saved(number), self.count, settings, self.now
            )
        self.inputs = [
            (topic, number) for topic in self._stages for number in range(self._size(topic))
        ]
        self._commits = {at: TopicPartition(*at, 0) for at in self.inputs}
        self._running = {}
        for at in self.inputs:
            self.restart(at)

    def saved(self, partition):
        log = self.logs["internal.jobs", partition]
        latest = {each.job_key: each for each in (codec.decode(m.value(), None) for m in log)}
        return [each for each in latest.values() if each.state]

    def _size(self, topic):
        return 1 if topic == "internal.sums" else self.count

    def poll(self, poller, source, cycle=NOW):
        """What the poller would send, as (partition, event)."""
        sink = Recorder(self.count)
        publish_poll(sink, poller, poll_of(poller, source, self._settings), cycle)
        return sink.sent

    def append(self, partition, event):
        topic = TOPIC_OF[type(event).__name__]
        if partition < 0:
            partition = murmur2(event.key().encode(), self._size(topic))
        self.append_bytes((topic, partition), *codec.encode(event))

    def append_bytes(self, at, value, headers=None):
        log, stamp = self.logs[at], (1, int(self.now * 1000))
        log.append(Message(*at, offset=len(log), value=value, headers=headers, timestamp=stamp))

    def append_all(self, sent):
        for partition, event in sent:
            self.append(partition, event)

    def cycle(self, source, cycle=NOW):
        """Both pollers poll, and everything is processed."""
        self.now = cycle
        for poller in ("slot-poller", "job-poller"):
            self.append_all(self.poll(poller, source, cycle))
        self.drain()

    def restart(self, at):
        last = self._commits[at]
        partition = Partition(at[0], last, last.offset, self._stages[at[0]], self.health)
        self._running[at] = [partition, last.offset]

    def commit(self, at):
        self._commits[at] = self._running[at][0].to_commit() or self._commits[at]

    def step(self, at, crash_after=None):
        """Handle one message. A crash loses its outputs from that one on."""
        partition, position = self._running[at]
        if position == len(self.logs[at]):
            return False
        self._running[at][1] += 1
        self._publish(partition, partition.handle(self.logs[at][position])[:crash_after])
        if crash_after is not None:
            self.restart(at)
        return True

    def _publish(self, partition, events):
        for event in events:
            self.append(partition.destination(event), event)

    def drain(self):
        while any([self.step(at) for at in self.inputs]):  # noqa: C419
            pass

    def wait(self, seconds):
        """Let time pass at the end of the logs."""
        self.drain()
        self.now += seconds
        for partition, _ in self._running.values():
            if partition.is_due(self.now):
                self._publish(partition, partition.stage.tick(self.now))
        self.drain()

    def events(self, kind):
        logs = [log for (topic, _), log in self.logs.items() if topic == TOPIC_OF[kind.__name__]]
        events = [
            codec.decode(each.value(), each.headers())
            for log in logs
            for each in log
            if each.headers()
        ]
        return [event for event in events if isinstance(event, kind)]

    def values(self, cycle=NOW):
        values = {}
        for metric in self.events(Metric):
            if metric.cycle == cycle:
                assert values.setdefault(metric.path, metric.value) == metric.value
        return values

    def kinds(self):
        return {finding.kind for finding in self.events(Finding)}
