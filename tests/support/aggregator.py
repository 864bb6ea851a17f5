"""The aggregator's stage alone, on a log in memory, and the known load that it is given."""

from typing import NamedTuple

from jobtide.bus.clients import MAX_MESSAGE_BYTES
from jobtide.bus.stage import RecordPosition
from jobtide.events import DeadLetter, FinishedJob, JobState, StepStats, codec
from jobtide.events.limits import violation
from jobtide.processors.step_aggregator.stage import AggregatorStage
from tests.support.ads import NOW, settings
from tests.support.nodes import NODES, end, sample, start

# Kafka's default for `max.message.bytes`, less a batch's and a record's overhead.
DEFAULT_MESSAGE_BYTES = 1_048_588 - 200


class Part(NamedTuple):
    """A job on one node, which keeps `busy` of its `cores` busy. Times are relative to NOW."""

    job: str
    node: str
    began: int
    ended: int
    cores: int = 2
    busy: float = 1

    def cpu_seconds(self):
        return self.busy * (self.ended - self.began)

    def events(self):
        which = {"job": self.job, "node": self.node, "began": self.began}
        return [
            start(self.began, tuple(range(self.cores)), **which),
            *(
                sample(at, self.busy * (at - self.began), cores=self.cores, **which)
                for at in range(self.began + 10, self.ended, 10)
            ),
            end(self.ended, self.cpu_seconds(), cores=self.cores, **which),
        ]


def arrivals(parts, away):
    """(Arrival, event) in the log's order. `away` has each node's time without the bus."""
    timed = []
    for event in sorted((e for part in parts for e in part.events()), key=lambda e: e.epoch):
        at = event.epoch - NOW
        left, back = away.get(event.node, (0, 0))
        # A spool drains a thousand times as fast as it filled.
        timed.append((max(at, back + (at - left) / 1000) if at >= left and back else at, event))
    return sorted(timed, key=lambda each: each[0])


class Aggregator:
    """Ticks and saves as the consumer loop does, and checks that Kafka would take its output."""

    def __init__(self, saved=(), **nodes):
        self._settings = settings(nodes=NODES | nodes)
        self.states = {each.job_key: each for each in saved}
        self.largest_state = 0
        self.output = []
        self.now = NOW
        self._log = []
        self.stage = AggregatorStage("", saved, 1, self._settings, NOW)

    def send(self, event, at=None):
        """By default the event arrives at its own time."""
        self.wait_until(event.epoch - NOW if at is None else at)
        position = RecordPosition(len(self._log), self.now)
        self._log.append((event, position))
        self._publish(self.stage.handle(event, position))

    def wait_until(self, at):
        while (due := max(self.stage.due(), self.now)) <= NOW + at:
            self.now = due
            self._publish(self.stage.tick(due))
        self.now = max(self.now, NOW + at)

    def restart(self):
        offset, note = self.stage.checkpoint()
        self.stage = AggregatorStage(note, self.states.values(), 1, self._settings, self.now)
        for event, position in [] if offset is None else self._log[offset:]:
            self._publish(self.stage.handle(event, position))

    def sent(self, kind):
        return [each for each in self.output if isinstance(each, kind)]

    def history(self):
        return {each.key(): each for each in self.sent(FinishedJob)}

    def steps(self):
        return {each.step: each for each in self.sent(StepStats)}

    def _publish(self, events):
        for event in events:
            assert violation(event) is None
            size = len(event.key().encode()) + len(codec.encode(event)[0])
            has_large_topic = isinstance(event, JobState | DeadLetter)
            assert size < (MAX_MESSAGE_BYTES if has_large_topic else DEFAULT_MESSAGE_BYTES)
            if isinstance(event, JobState):
                self.states[event.job_key] = event
                self.largest_state = max(self.largest_state, size)
            else:
                self.output.append(event)
