"""One partition's Slurm records: those that wait for a source, and those that may yet change."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from jobtide.events import FinishedJob, RunEnd
from jobtide.processors.step_aggregator.jobs import JobRuns
from jobtide.processors.step_aggregator.records import AT_ONCE, JobRecords, decode_records
from jobtide.processors.step_aggregator.runs import JobRun
from jobtide.processors.step_aggregator.totals import finished_job
from jobtide.runtime.settings import Settings

# Each source takes up to a cycle to tell of an end, and the kernel's side lingers for its nodes.
_WAIT_CYCLES, _WAIT_SAMPLES = 3, 3
# For how long the watchers may be late with a run that no node has reported yet.
_KEPT_SECONDS, _KEPT_BYTES = 7 * 86400, 16 << 20


class _Stored(NamedTuple):
    last_seen: float
    data: bytes


class RecordTable:
    """Each Slurm job's JobRecords in their stored form, by job key.

    It stays empty on a site without a Slurm poller, where the kernel's records go out at once.
    """

    def __init__(self, settings: Settings) -> None:
        self._wait_seconds = (
            _WAIT_CYCLES * settings.interval + _WAIT_SAMPLES * settings.nodes.interval
        )
        self._expects_controller = "slurm" in settings.features
        self._site = settings.nodes.site or "default"
        # The least recently changed come first.
        self._recent: dict[str, _Stored] = {}
        self._recent_bytes = 0
        # Older ones, which stay for as long as the nodes' side of their job is kept.
        self._old: dict[str, _Stored] = {}
        self._due: dict[str, float] = {}
        self._changed_keys: set[str] = set()

    def load(self, saved: dict[str, JobRecords], uncommitted_from: float) -> None:
        for key, records in sorted(saved.items(), key=lambda item: item[1].last_seen):
            records.resend_since(uncommitted_from)
            self._put(key, records)
        self._changed_keys.clear()

    def stored(self, key: str) -> bytes | None:
        entry = self._recent.get(key) or self._old.get(key)
        return entry.data if entry else None

    def add_end(self, end: RunEnd, job: JobRuns | None, now: float) -> None:
        """Take in the controller's word. `job` is what the nodes have reported under its key."""
        records = self._get(end.key(), now)
        # These were published before the site had a poller.
        for run in job.runs if job else ():
            if (
                run.scheduler == "slurm"
                and run.has_record
                and not records.has_part(run.start_epoch)
            ):
                records.add_part(finished_job(run, self._site), None, is_published=True)
        records.add_end(end, min(end.end_epoch, now) + self._wait_seconds)
        self._put(end.key(), records)

    def add_run(self, key: str, run: JobRun, had_record: bool, now: float) -> list[FinishedJob]:
        """Take in a run that has finished on its nodes. Returns its record, unless that waits."""
        part = finished_job(run, self._site)
        if not self._expects_controller and self.stored(key) is None:
            return [part]
        records = self._get(key, now)
        due = run.last_seen + self._wait_seconds if self._expects_controller else AT_ONCE
        records.add_part(part, due, is_published=had_record)
        self._put(key, records)
        return []

    def take_due(self, cycle: int, now: float) -> list[FinishedJob]:
        """The records of this cycle. It goes by the cycle, so that a replay picks the same keys."""
        output = []
        for key in [key for key, due in self._due.items() if due <= cycle]:
            records = self._get(key, now)
            output += records.take_due(cycle, now)
            self._put(key, records)
        return output

    def expire(self, now: float, jobs: Container[str], forgotten: Iterable[str]) -> None:
        """Drop what is too old or too much, unless it waits or its job is among `jobs`."""
        self._changed_keys.update(key for key in forgotten if self._old.pop(key, None))
        expired = []
        for key, entry in self._recent.items():
            if self._recent_bytes <= _KEPT_BYTES and now - entry.last_seen <= _KEPT_SECONDS:
                break
            if key not in self._due:
                expired.append(key)
                self._recent_bytes -= len(entry.data)
        for key in expired:
            entry = self._recent.pop(key)
            if key in jobs:
                self._old[key] = entry
            else:
                self._changed_keys.add(key)

    def take_changed_keys(self) -> set[str]:
        keys, self._changed_keys = self._changed_keys, set()
        return keys

    def _get(self, key: str, now: float) -> JobRecords:
        data = self.stored(key)
        records = decode_records(data) if data else JobRecords()
        records.last_seen = now
        return records

    def _put(self, key: str, records: JobRecords) -> None:
        self._old.pop(key, None)
        if earlier := self._recent.pop(key, None):
            self._recent_bytes -= len(earlier.data)
        self._recent[key] = _Stored(records.last_seen, records.encode())
        self._recent_bytes += len(self._recent[key].data)
        self._changed_keys.add(key)
        due = records.due()
        if due is None:
            self._due.pop(key, None)
        else:
            self._due[key] = due
