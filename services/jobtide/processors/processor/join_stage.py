"""The join stage: gathers one partition's observations, and decides when a cycle is complete."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from jobtide.bus.stage import Checkpoint, RecordPosition, Stage
from jobtide.events import (
    Event,
    Finding,
    FindingKind,
    GroupSums,
    Observation,
    PartialSums,
    PollEnd,
    Source,
    SourceKey,
    new_id,
)
from jobtide.metrics.join import Observed, join
from jobtide.metrics.legacy import rules_for
from jobtide.metrics.sums import Sums
from jobtide.processors.processor.idle import IdleWatch
from jobtide.runtime.services import AGGREGATOR
from jobtide.runtime.settings import Settings

_OPEN_INTERVALS = 2
# Once a cycle from the future was closed, every cycle before it would count as late.
_MAX_AHEAD_SECONDS = 600
_CHUNK_BYTES = 400_000


@dataclass
class _ReceivedPoll:
    """What one partition has received of one poll."""

    # The observations by source and identity, so that a repeated delivery counts once.
    events: defaultdict[SourceKey, dict[Hashable, Observation]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    end: PollEnd | None = None

    def add(self, event: Observation) -> None:
        # A decoded slot or job has its own copies of a few strings, which are half of its size.
        event.intern_strings()
        self.events[event.source()][event.identity()] = event

    def arrived(self, source: Source) -> int:
        return len(self.events[source.key()])

    def is_complete(self) -> bool:
        """Whether its end has arrived, and as many events of each source as the end counts."""
        return self.end is not None and all(self.arrived(s) == s.events for s in self.end.sources)


@dataclass
class _OpenCycle:
    """What one partition has received of a cycle that it has not closed yet."""

    first_offset: int
    deadline: float
    # By poll id.
    polls: defaultdict[str, _ReceivedPoll] = field(
        default_factory=lambda: defaultdict(_ReceivedPoll)
    )
    # The poll that counts for each poller, which is its first complete one.
    chosen: dict[str, _ReceivedPoll] = field(default_factory=dict)


class JoinStage(Stage):
    """The stage that joins one partition of the observations, one cycle at a time.

    It closes a cycle when every expected poller has a complete poll in it, or at its deadline. It
    then publishes the cycle's efficiencies, findings and partial sums. Its state is in memory only,
    and a replay from the oldest open cycle rebuilds it.
    """

    def __init__(self, partition: int, note: str, settings: Settings) -> None:
        self._partition = partition
        self._rules = rules_for(settings)
        self._expected = settings.expected_pollers
        self._open_seconds = _OPEN_INTERVALS * settings.interval
        self._last_closed = int(note) if note else -1
        self._open: dict[int, _OpenCycle] = {}
        self._due: float | None = None
        self._dropped = 0
        self._idle = IdleWatch(settings.processor.idle_seconds, is_resumed=self._last_closed > 0)
        self._orphans: dict[str, int] = {}

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        """Raises TypeError for an event that is neither an Observation nor a PollEnd."""
        if not isinstance(event, (Observation, PollEnd)):
            raise TypeError(f"a {type(event).__name__} is not an observation")
        is_due = self._due is not None and self._due <= position.epoch
        output = self.tick(position.epoch) if is_due else []
        is_timely = self._last_closed < event.cycle <= position.epoch + _MAX_AHEAD_SECONDS
        if not is_timely:
            if not position.is_replay:
                output += self._drop(event)
            return output
        if (cycle := self._open.get(event.cycle)) is None:
            # The time runs from the first record, so a poll that reached Kafka late still counts.
            deadline = max(position.epoch, event.cycle) + self._open_seconds
            cycle = self._open[event.cycle] = _OpenCycle(position.offset, deadline)
            self._due = min(each.deadline for each in self._open.values())
        poll = cycle.polls[event.poll_id]
        if isinstance(event, Observation):
            poll.add(event)
        else:
            poll.end = event
        if poll.end and poll.is_complete():
            cycle.chosen.setdefault(poll.end.poller, poll)
            if self._expected <= cycle.chosen.keys():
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

    def _drop(self, event: Observation | PollEnd) -> list[Event]:
        """Count an event that is too late or too early, and report the count at its poll's end."""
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
        # Every partition gets the end, so only the first reports an end that came alone.
        if dropped or self._partition == 0:
            return [Finding(cycle=event.cycle, kind=kind, detail=detail)]
        return []

    def _close_up_to(self, last: int) -> list[Event]:
        """Close that cycle and all older ones, since a poller never returns to an older cycle."""
        closing = {n: self._open.pop(n) for n in sorted(self._open) if n <= last}
        self._last_closed = last
        self._due = min((cycle.deadline for cycle in self._open.values()), default=None)
        return [event for number, cycle in closing.items() for event in self._close(number, cycle)]

    def _close(self, number: int, cycle: _OpenCycle) -> Iterator[Event]:
        # A poll that lost events of one source still counts for its other sources.
        for poll in cycle.polls.values():
            if poll.end:
                cycle.chosen.setdefault(poll.end.poller, poll)
        observed = Observed(number, self._orphans)
        ends = []
        for _, poll in sorted(cycle.chosen.items()):
            assert poll.end
            ends.append(poll.end)
            for source in poll.end.sources:
                observed.add(self._checked(source, poll), poll.events[source.key()].values())
        joined = join(observed, self._rules)
        self._orphans = joined.orphans
        yield from joined.efficiencies
        yield from joined.findings
        yield from self._idle.findings(number, joined.efficiencies)
        yield from self._partial_sums(number, ends, observed.sources, joined.sums)

    def _checked(self, source: Source, poll: _ReceivedPoll) -> Source:
        """The source, marked as failed if its events did not all arrive."""
        arrived = poll.arrived(source)
        if arrived == source.events:
            return source
        error = f"{arrived} of {source.events} events reached partition {self._partition}"
        return replace(source, error=error)

    def _partial_sums(
        self, number: int, ends: list[PollEnd], sources: list[Source], sums: Sums
    ) -> Iterator[PartialSums]:
        # The rollup writes a cycle only if all partitions agree on these.
        polls = {"rules": self._rules.name}
        for end in ends:
            # Each partition of the aggregator polls by itself, with an id of its own.
            polls[end.poller] = "" if end.poller == AGGREGATOR else end.poll_id
        partitions = max([0, *(end.partitions for end in ends)])
        groups = [GroupSums(**group._asdict(), totals=totals) for group, totals in sums.items()]
        chunks = list(_chunks([*sources, *groups]))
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
    """Split the rows into one or more chunks, each well under Kafka's default limit of 1 MB."""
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
