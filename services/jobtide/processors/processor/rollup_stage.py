"""The rollup stage: adds every partition's sums, and writes each series once a cycle."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from jobtide.bus.stage import Checkpoint, RecordPosition, Stage
from jobtide.events import Event, Finding, FindingKind, Metric, PartialSums, Source, SourceKey
from jobtide.metrics.legacy import rules_for
from jobtide.metrics.points import answered_origins, points, source_findings
from jobtide.metrics.sums import SeriesGroup, Sums
from jobtide.processors.processor.closing_zeros import ClosingZeros
from jobtide.runtime.health import Health
from jobtide.runtime.services import AGGREGATOR
from jobtide.runtime.settings import Settings


@dataclass
class _CycleSums:
    """The merged sums of one cycle, from the partitions that have sent all their chunks."""

    first_offset: int
    partitions: int = 0
    # Chunks by partition and attempt, until one attempt of the partition is whole.
    chunks: defaultdict[tuple[int, str], dict[int, PartialSums]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    # The polls that each whole partition used.
    polls: dict[int, dict[str, str]] = field(default_factory=dict)
    sources: dict[SourceKey, Source] = field(default_factory=dict)
    sums: Sums = field(default_factory=Sums)

    def add(self, chunk: PartialSums) -> None:
        """Keep a chunk. Only the first whole attempt of each partition is merged."""
        if chunk.partition in self.polls:
            return
        self.chunks[chunk.partition, chunk.attempt][chunk.chunk] = chunk
        if len(self.chunks[chunk.partition, chunk.attempt]) < chunk.chunks:
            return
        self.polls[chunk.partition] = chunk.polls
        self.partitions = max(self.partitions, chunk.partitions)
        for each in self.chunks.pop((chunk.partition, chunk.attempt)).values():
            for source in each.sources:
                known = self.sources.setdefault(source.key(), source)
                if source.error and not known.error:
                    self.sources[source.key()] = source
            for row in each.groups:
                self.sums.add(SeriesGroup(row.origin, row.base, row.kind, row.name), row.totals)

    def missing(self) -> list[int]:
        """The partitions whose sums have not arrived."""
        return [number for number in range(self.partitions or 1) if number not in self.polls]

    def is_complete(self) -> bool:
        return self.partitions > 0 and len(self.polls) >= self.partitions and not self.missing()

    def disputed(self) -> list[str]:
        """The pollers of which the partitions did not all use the same poll."""
        names = {name for polls in self.polls.values() for name in polls}
        return sorted(n for n in names if len({each.get(n) for each in self.polls.values()}) > 1)


class RollupStage(Stage):
    """The stage that merges all partitions' sums, and publishes each cycle's metrics.

    A cycle is written when every partition has sent its sums from the same polls. An older cycle
    that is still open then becomes a gap, with a finding. The state is in memory only.
    """

    def __init__(self, note: str, settings: Settings, health: Health) -> None:
        self._rules = rules_for(settings)
        self._expected = settings.expected_pollers
        self._health = health
        self._zeros = ClosingZeros(settings.interval)
        self._open: dict[int, _CycleSums] = {}
        self._last_closed = -1
        # The last written cycle is replayed without output, to learn which series it had.
        self._written_before = int(note) if note else -1
        self._last_offset: int | None = None

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        assert isinstance(event, PartialSums)
        if event.cycle <= self._last_closed:
            return ()
        if (cycle := self._open.get(event.cycle)) is None:
            cycle = self._open[event.cycle] = _CycleSums(position.offset)
        cycle.add(event)
        if not cycle.is_complete():
            return ()
        # Each partition closes its cycles in order, so older ones can no longer be completed.
        closing = {n: self._open.pop(n) for n in sorted(self._open) if n <= event.cycle}
        self._last_closed, self._last_offset = event.cycle, cycle.first_offset
        output: list[Event] = []
        for number, each in closing.items():
            events = self._write(number, each) if each is cycle else [_incomplete(number, each)]
            if number > self._written_before:
                is_empty = not any(isinstance(event, Metric) for event in events)
                self._health.counters["cycles_empty" if is_empty else "cycles_written"] += 1
                output += events
        return output

    def checkpoint(self) -> Checkpoint:
        offsets = [cycle.first_offset for cycle in self._open.values()]
        if self._last_offset is not None:
            offsets.append(self._last_offset)
        last = max(self._last_closed, self._written_before)
        return Checkpoint(min(offsets, default=None), str(last))

    def _write(self, number: int, cycle: _CycleSums) -> list[Event]:
        """The findings and metrics of a complete cycle."""
        disputed = cycle.disputed()
        if AGGREGATOR in disputed:
            # Slurm's series are then a gap. HTCondor's jobs still have their schedd's figures.
            disputed.remove(AGGREGATOR)
            source = cycle.sources["nodes", AGGREGATOR]
            cycle.sources["nodes", AGGREGATOR] = replace(
                source, error="some partitions lack its poll"
            )
        if disputed:
            detail = (
                f"cycle {number} is a gap: its partitions differ in {', '.join(disputed)}. "
                "Was a poller restarted, or do two of one name run?"
            )
            return [Finding(cycle=number, kind=FindingKind.CYCLE_GAP, detail=detail)]
        sources = list(cycle.sources.values())
        events: list[Event] = list(source_findings(sources, number))
        for poller in sorted(self._expected - cycle.polls[0].keys()):
            detail = f"{poller} ended no poll in cycle {number}"
            events.append(Finding(cycle=number, kind=FindingKind.POLLER_MISSING, detail=detail))
        found = list(points(cycle.sums, sources, self._rules))
        if self._rules.writes_zeros:
            found += self._zeros.after(number, found, answered_origins(sources))
        return events + [
            Metric(
                cycle=number, path=point.path, value=round(point.value, 2), cycle_points=len(found)
            )
            for point in found
        ]


def _incomplete(number: int, cycle: _CycleSums) -> Finding:
    why = f"partitions {cycle.missing()} sent no sums" if cycle.partitions else "no poll ended"
    return Finding(
        cycle=number, kind=FindingKind.CYCLE_GAP, detail=f"cycle {number} is a gap: {why}"
    )
