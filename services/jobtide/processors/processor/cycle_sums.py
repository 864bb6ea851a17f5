"""One cycle's sums, as the rollup merges them from the partitions."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from jobtide.events import PartialSums, Source
from jobtide.events.slurm import SLURM_CALLS
from jobtide.metrics.sums import Sums
from jobtide.processors.processor.cycle_input import SITE_KINDS
from jobtide.processors.processor.packed_sums import PACKED, Row
from jobtide.processors.processor.roster import without_site
from jobtide.runtime.settings import slurm_poller_name


@dataclass
class CycleSums:
    """The merged sums of one cycle, from the partitions that have sent all their chunks."""

    first_offset: int
    # The timestamp of its first record.
    opened: float
    partitions: int = 0
    # The rows of each chunk, by partition and attempt, until one attempt of the partition is whole.
    chunks: defaultdict[tuple[int, str], dict[int, list[Row]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    # The polls that each whole partition used.
    polls: dict[int, dict[str, str]] = field(default_factory=dict)
    # By kind, name and, for a pool or a cluster, site.
    sources: dict[tuple[str, str, str], Source] = field(default_factory=dict)
    sums: Sums = field(default_factory=Sums)

    def add(self, chunk: PartialSums, rows: list[Row]) -> None:
        """Keep a chunk. Only the first whole attempt of each partition is merged."""
        if chunk.partition in self.polls:
            return
        self.chunks[chunk.partition, chunk.attempt][chunk.chunk] = rows
        if len(self.chunks[chunk.partition, chunk.attempt]) < chunk.chunks:
            return
        self.polls[chunk.partition] = chunk.polls
        self.partitions = max(self.partitions, chunk.partitions)
        for row in chain(*self.chunks.pop((chunk.partition, chunk.attempt)).values()):
            if isinstance(row, Source):
                self._add_source(row)
            else:
                self.sums.add(*row)

    def _add_source(self, source: Source) -> None:
        key = source.kind, source.name, source.site if source.kind in SITE_KINDS else ""
        known = self.sources.setdefault(key, source)
        if source.error and not known.error:
            self.sources[key] = source

    def fail(self, error: str, kind: str | None = None) -> None:
        """Mark the sources of one kind, or all, as failed, unless they have their own reason."""
        for key, source in self.sources.items():
            if kind in (None, source.kind) and not source.error:
                self.sources[key] = replace(source, error=error)

    def fail_slurm_pollers(self, disputed: Collection[str], error: str) -> None:
        """Mark Slurm's sources as failed, but for those of a cluster that labels another poller."""
        others = {name for polls in self.polls.values() for name in polls}
        others -= set(map(without_site, disputed))
        for key, source in self.sources.items():
            is_suspect = source.kind in SLURM_CALLS and slurm_poller_name(source.name) not in others
            if is_suspect and not source.error:
                self.sources[key] = replace(source, error=error)

    def missing(self) -> list[int]:
        """The partitions whose sums have not arrived."""
        return [number for number in range(self.partitions or 1) if number not in self.polls]

    def is_complete(self) -> bool:
        return self.partitions > 0 and len(self.polls) >= self.partitions and not self.missing()

    def disputed(self) -> list[str]:
        """The pollers of which the partitions did not all use the same poll."""
        names = {name for polls in self.polls.values() for name in polls} - {PACKED}
        return sorted(n for n in names if len({each.get(n) for each in self.polls.values()}) > 1)
