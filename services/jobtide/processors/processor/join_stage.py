"""The join stage: gathers one partition's observations, and decides when a cycle is complete."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from sys import intern

import msgspec
from msgspec.structs import replace

from jobtide.bus.stage import Checkpoint, RecordPosition, Stage
from jobtide.events import (
    Event,
    Figures,
    Finding,
    FindingKind,
    GroupSums,
    Job,
    JobUsage,
    PartialSums,
    PollEnd,
    Slot,
    Source,
    new_id,
)
from jobtide.metrics.join.condor import Observed, join
from jobtide.metrics.legacy import rules_for
from jobtide.processors.processor.idle import IdleWatch
from jobtide.runtime.settings import AGGREGATOR, Settings

Observation = Slot | Job | JobUsage | Figures | PollEnd

_OPEN_INTERVALS = 2
# A cycle from the future would, once closed, make every true one late until then.
_MAX_AHEAD_SECONDS = 600
_CHUNK_BYTES = 400_000
_OF_EVERY_AD = ("poll_id", "site", "pool", "accounting_group")
_REPEATED: dict[type, tuple[str, ...]] = {
    Slot: (*_OF_EVERY_AD, "state", "activity", "remote_owner", "collector_host"),
    Job: (*_OF_EVERY_AD, "schedd", "owner", "acct_group", "queue", "remote_pool"),
}


@dataclass
class _Poll:
    # By the source's kind and name, then by what tells its events apart.
    events: defaultdict[tuple[str, str], dict[object, Event]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    end: PollEnd | None = None

    def add(self, event: Observation) -> None:
        # Each decoded event brings its own copy of these few strings: half of its size.
        for name in _REPEATED.get(type(event), ()):
            if text := getattr(event, name):
                setattr(event, name, intern(text))
        if isinstance(event, Slot):
            self.events["collector", event.pool][event.position] = event
        elif isinstance(event, Job):
            self.events["schedd", event.schedd][event.job_id] = event
        elif isinstance(event, JobUsage):
            self.events["nodes", AGGREGATOR][event.key()] = event
        elif isinstance(event, Figures):
            source = ("schedd", event.schedd or "") if event.from_schedd else ("status", event.pool)
            self.events[source][event.kind, event.name, event.schedd] = event
        else:
            self.end = event

    def arrived(self, source: Source) -> int:
        return len(self.events[source.kind, source.name])

    def is_complete(self) -> bool:
        return self.end is not None and all(self.arrived(s) == s.events for s in self.end.sources)


@dataclass
class _Cycle:
    first_offset: int
    deadline: float
    polls: defaultdict[str, _Poll] = field(default_factory=lambda: defaultdict(_Poll))
    # Each poller's first complete poll.
    winners: dict[str, _Poll] = field(default_factory=dict)


class JoinStage(Stage):
    """Its state is in memory only: replay from the oldest open cycle rebuilds it."""

    def __init__(self, partition: int, note: str, settings: Settings) -> None:
        self._partition = partition
        self._rules = rules_for(settings)
        self._expected = settings.expected_pollers
        self._open_seconds = _OPEN_INTERVALS * settings.interval
        self._last_closed = int(note) if note else -1
        self._open: dict[int, _Cycle] = {}
        self._due: float | None = None
        self._dropped = 0
        self._idle = IdleWatch(settings.processor.idle_seconds, is_resumed=self._last_closed > 0)
        self._orphans: dict[str, int] = {}

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        assert isinstance(event, Observation)
        is_due = self._due is not None and self._due <= position.epoch
        output = self.tick(position.epoch) if is_due else []
        if not self._last_closed < event.cycle <= position.epoch + _MAX_AHEAD_SECONDS:
            return output if position.is_replay else output + self._drop(event)
        if (cycle := self._open.get(event.cycle)) is None:
            # From its first record, so that a poll that reached Kafka late still counts.
            deadline = max(position.epoch, event.cycle) + self._open_seconds
            cycle = self._open[event.cycle] = _Cycle(position.offset, deadline)
            self._due = min(each.deadline for each in self._open.values())
        poll = cycle.polls[event.poll_id]
        poll.add(event)
        if poll.end and poll.is_complete():
            cycle.winners.setdefault(poll.end.poller, poll)
            if self._expected <= cycle.winners.keys():
                output += self._close_up_to(event.cycle)
        return output

    def due(self) -> float | None:
        return self._due

    def tick(self, now: float) -> list[Event]:
        overdue = [number for number, cycle in self._open.items() if cycle.deadline <= now]
        return self._close_up_to(max(overdue)) if overdue else []

    def checkpoint(self) -> Checkpoint:
        oldest = min((cycle.first_offset for cycle in self._open.values()), default=None)
        return Checkpoint(oldest, str(self._last_closed))

    def _drop(self, event: Observation) -> list[Event]:
        if not isinstance(event, PollEnd):
            self._dropped += 1
            return []
        dropped, self._dropped = self._dropped, 0
        if event.cycle <= self._last_closed:
            kind, why = FindingKind.LATE_EVENTS, "which was already closed"
        else:
            kind, why = FindingKind.CLOCK_SKEW, "which is still to come by the broker's clock"
        detail = (
            f"partition {self._partition} dropped {dropped} events and the end of "
            f"{event.poller}'s poll for cycle {event.cycle}, {why}"
        )
        is_news = dropped or self._partition == 0
        return [Finding(cycle=event.cycle, kind=kind, detail=detail)] if is_news else []

    def _close_up_to(self, last: int) -> list[Event]:
        """Pollers never go back, so older cycles will get no more either."""
        closing = {n: self._open.pop(n) for n in sorted(self._open) if n <= last}
        self._last_closed = last
        self._due = min((cycle.deadline for cycle in self._open.values()), default=None)
        return [event for number, cycle in closing.items() for event in self._close(number, cycle)]

    def _close(self, number: int, cycle: _Cycle) -> Iterator[Event]:
        # A poll that lost events still has its other sources.
        for poll in cycle.polls.values():
            if poll.end:
                cycle.winners.setdefault(poll.end.poller, poll)
        observed = Observed(number, orphans=self._orphans)
        polls = {"rules": self._rules.name}
        partitions = 0
        for poller, poll in sorted(cycle.winners.items()):
            assert poll.end
            # Each partition of the aggregator polls by itself.
            polls[poller] = "" if poller == AGGREGATOR else poll.end.poll_id
            partitions = max(partitions, poll.end.partitions)
            for source in poll.end.sources:
                if (arrived := poll.arrived(source)) != source.events:
                    error = (
                        f"{arrived} of {source.events} events reached partition {self._partition}"
                    )
                    source = replace(source, error=error)
                observed.add(source, poll.events[source.kind, source.name].values())
        joined = join(observed, self._rules)
        self._orphans = joined.orphans
        yield from joined.efficiencies
        yield from joined.findings
        yield from self._idle.findings(number, joined.efficiencies)
        groups = [GroupSums(**group._asdict(), totals=sums) for group, sums in joined.sums.items()]
        chunks = list(_chunks([*observed.sources, *groups]))
        attempt = new_id()
        for index, chunk in enumerate(chunks):
            yield PartialSums(
                cycle=number,
                partition=self._partition,
                partitions=partitions,
                attempt=attempt,
                chunk=index,
                chunks=len(chunks),
                polls=polls,
                sources=tuple(row for row in chunk if isinstance(row, Source)),
                groups=tuple(row for row in chunk if isinstance(row, GroupSums)),
            )


def _chunks(rows: list[Source | GroupSums]) -> Iterator[list[Source | GroupSums]]:
    """At least one chunk, each well under Kafka's default limit of 1 MB a message."""
    chunk: list[Source | GroupSums] = []
    size = 0
    for row in rows:
        # JSON is never much shorter than Avro, and far quicker to make.
        size += len(msgspec.json.encode(row))
        chunk.append(row)
        if size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    yield chunk
