"""The last record of each key of the history topic, before compaction has removed the others."""

from collections import Counter
from collections.abc import Iterator
from itertools import repeat

import msgspec
from msgspec.structs import astuple

from jobtide.events import FinishedJob

_Row = msgspec.defstruct(
    "_Row",
    [(each.name, each.type) for each in msgspec.structs.fields(FinishedJob)],
    array_like=True,
)


class LastRecords:
    """Keeps each key's last record. They are packed, so that a million fit in memory."""

    def __init__(self) -> None:
        self._rows: dict[str, bytes] = {}
        self._repeats: Counter[str] = Counter()
        # A gap in a schedd's history stays one if the job after it is published again.
        self._gaps: dict[str, float] = {}

    def add(self, job: FinishedJob) -> None:
        key = job.key()
        if key in self._rows:
            self._repeats[key] += 1
        if job.gap_since_epoch:
            self._gaps[key] = job.gap_since_epoch
        self._rows[key] = msgspec.msgpack.encode(astuple(job))

    def take(self) -> Iterator[FinishedJob]:
        """Each last record, once for every record of its key, since a report counts repeats."""
        decoder = msgspec.msgpack.Decoder(_Row)
        for key in list(self._rows):
            job = FinishedJob(**msgspec.structs.asdict(decoder.decode(self._rows.pop(key))))
            job.gap_since_epoch = self._gaps.get(key)
            yield from repeat(job, 1 + self._repeats[key])
