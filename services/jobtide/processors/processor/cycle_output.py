"""What one partition publishes for a closed cycle: efficiencies, findings and partial sums."""

from collections.abc import Iterator

import msgspec

from jobtide.events import Event, GroupSums, PartialSums, Source, new_id
from jobtide.metrics.join import Joined, Observed, join
from jobtide.metrics.legacy import rules_for
from jobtide.metrics.sums import Sums
from jobtide.processors.processor.cycle_input import CycleInput
from jobtide.processors.processor.idle import IdleWatch
from jobtide.processors.processor.received import ReceivedPoll
from jobtide.runtime.services import AGGREGATOR
from jobtide.runtime.settings import Settings

_CHUNK_BYTES = 400_000


class CycleOutput:
    """Joins one partition's cycles, in order, and keeps what one cycle needs of the last."""

    def __init__(self, partition: int, settings: Settings, is_resumed: bool) -> None:
        self._partition = partition
        self._rules = rules_for(settings)
        self._idle = IdleWatch(settings.processor.idle_seconds, is_resumed)
        self._orphans: dict[str, int] = {}

    def events(self, number: int, polls: list[ReceivedPoll]) -> list[Event]:
        """`polls` has one ended poll of each poller, in the order of their names."""
        given = CycleInput(number, self._partition, polls)
        inputs = given.observed(self._orphans)
        joined = self._join(inputs)
        self._orphans = joined.orphans
        sources = [source for observed in inputs for source in observed.sources]
        return [
            *joined.efficiencies,
            *given.findings,
            *joined.findings,
            *self._idle.findings(number, joined.efficiencies),
            *self._partial_sums(number, given, sources, joined.sums),
        ]

    def _join(self, inputs: list[Observed]) -> Joined:
        joined, *others = (join(observed, self._rules) for observed in inputs)
        for other in others:
            joined.efficiencies += other.efficiencies
            joined.findings += other.findings
            joined.orphans |= other.orphans
            for group, totals in other.sums.items():
                joined.sums.add(group, totals)
        return joined

    def _partial_sums(
        self, number: int, given: CycleInput, sources: list[Source], sums: Sums
    ) -> Iterator[PartialSums]:
        # The rollup writes a cycle only if all partitions agree on these.
        polls = {"rules": self._rules.name}
        for end in given.ends:
            # Each partition of the aggregator polls by itself, with an id of its own.
            polls[end.poller] = "" if end.poller == AGGREGATOR else end.poll_id
        groups = [GroupSums(**group._asdict(), totals=totals) for group, totals in sums.items()]
        chunks = list(_chunks([*sources, *groups]))
        attempt = new_id()
        for index, chunk in enumerate(chunks):
            yield PartialSums(
                cycle=number,
                partition=self._partition,
                partitions=given.partitions,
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
