"""The last record of each key of the history topic, before compaction has removed the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import repeat

from jobtide.events import FinishedJob
from jobtide.events.packed_history import packed, unpacked
from jobtide.metrics.slurm_pairing import is_within


class LastRecords:
    """Keeps each key's last record. They are packed, so that a million fit in memory."""

    def __init__(self) -> None:
        self._rows: dict[str, bytes] = {}
        self._repeats: Counter[str] = Counter()
        # A gap in a schedd's history stays one if the job after it is published again.
        self._gaps: dict[str, float] = {}
        # The Slurm records with no word from the controller, and whether any other has one.
        self._kernel_keys: set[str] = set()
        self._has_controller = False

    def add(self, job: FinishedJob) -> None:
        key = job.key()
        if key in self._rows:
            self._repeats[key] += 1
        if job.gap_since_epoch:
            self._gaps[key] = job.gap_since_epoch
        self._rows[key] = packed(job)
        if job.slurm_state is not None:
            self._has_controller = True
            self._kernel_keys.discard(key)
        elif job.scheduler == "slurm":
            self._kernel_keys.add(key)

    def take(self) -> Iterator[FinishedJob]:
        """Each last record, once for every record of its run, since a report counts repeats.

        A key cannot be taken back. So the kernel's record of a part of a run, which was published
        before the controller showed that it is one, counts as a repeat of the whole run's.
        """
        parts_by_job = defaultdict(list)
        for key in self._kernel_keys if self._has_controller else ():
            parts_by_job[key.rpartition("#")[0]].append(key)
        for key in sorted(self._rows, key=self._kernel_keys.__contains__):
            if key not in self._rows:
                continue
            job = unpacked(self._rows.pop(key))
            job.gap_since_epoch = self._gaps.get(key)
            count = 1 + self._repeats[key]
            for part in parts_by_job.get(key.rpartition("#")[0], ()):
                if part in self._rows and is_within(unpacked(self._rows[part]), job):
                    del self._rows[part]
                    count += 1 + self._repeats[part]
            yield from repeat(job, count)
