"""The pollers, the aggregator and the processor together, on logs in memory."""

import threading

from jobtide.bus.polls import publish_poll
from jobtide.events import Finding, Metric, codec
from jobtide.events.catalogue import TOPIC_OF
from jobtide.processors.processor import service as processor
from jobtide.processors.step_aggregator.stage import AggregatorStage
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import Health
from jobtide.tools.collect import poll_of
from tests.support.ads import NOW
from tests.support.memory_loop import MemoryLoop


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


class Link(Recorder):
    """A Publisher that keeps what was flushed. It can fail, or hang."""

    def __init__(self):
        super().__init__(partitions=2)
        self.is_away = False
        self.answers = threading.Event()
        self.answers.set()
        self.stored = []

    def produce(self, topic, key, value, headers, partition):
        self.send(codec.decode(value, headers), partition)

    def flush(self):
        sent, self.sent = self.sent, []
        self.answers.wait()
        if self.is_away:
            raise OutageError("Kafka is away")
        self.stored += sent


class Model(MemoryLoop):
    def __init__(self, settings, partitions=2):
        self._settings = settings
        health = Health("model", 60)
        stages = dict(processor.topology(settings, health).stages)
        if settings.has_nodes:
            stages["cgroups"] = lambda number, note: AggregatorStage(
                note, self.saved(number), self.count, settings, self.now, number
            )
        super().__init__(stages, partitions, health, NOW)

    def saved(self, partition):
        latest = {each.key(): each.value() for each in self.logs["internal.jobs", partition]}
        return [codec.decode(value, None) for value in latest.values() if value]

    def poll(self, poller, source, cycle=NOW, label=None):
        """What the poller would send, as (partition, event)."""
        sink = Recorder(self.count)
        name = f"{poller}:{label}" if label else poller
        publish_poll(sink, name, poll_of(poller, source, self._settings), cycle)
        return sink.sent

    def append_all(self, sent):
        for partition, event in sent:
            self.append(partition, event)

    def cycle(self, source, cycle=NOW):
        """Both pollers poll, and everything is processed."""
        self.now = cycle
        for poller in ("slot-poller", "job-poller"):
            self.append_all(self.poll(poller, source, cycle))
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
