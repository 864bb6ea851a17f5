"""What a report counts. It keeps a few numbers for each job, so that a million fit in memory."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jobtide.events import FinishedJob, schedd_of

BINS = 30
OUTCOMES = ("succeeded", "failed", "removed", "ended")

_GIB_HOURS = 3600 << 30


@dataclass
class Usage:
    """Totals of a user, an account or everyone. Each ratio is over jobs that have both parts."""

    jobs: int = 0
    core_hours: float = 0
    cpu_hours: float = 0
    measured_core_hours: float | None = None
    measured_cpu_hours: float = 0
    lost_core_hours: float | None = None
    memory_asked_gib_hours: float | None = None
    memory_used_gib_hours: float = 0

    def add(self, job: FinishedJob, is_new: bool) -> None:
        self.jobs += is_new
        core_seconds, cpu_seconds = job.core_seconds, job.cpu_seconds
        self.core_hours += (core_seconds or 0) / 3600
        self.cpu_hours += (cpu_seconds or 0) / 3600
        if core_seconds is None:
            return
        if cpu_seconds is not None:
            self.measured_core_hours = (self.measured_core_hours or 0) + core_seconds / 3600
            self.measured_cpu_hours += cpu_seconds / 3600
        if job.lost_core_seconds is not None:
            self.lost_core_hours = (self.lost_core_hours or 0) + job.lost_core_seconds / 3600
        if job.cores and job.memory_requested_bytes and job.memory_used_bytes:
            weight = core_seconds / job.cores / _GIB_HOURS
            asked = self.memory_asked_gib_hours or 0
            self.memory_asked_gib_hours = asked + weight * job.memory_requested_bytes
            self.memory_used_gib_hours += weight * job.memory_used_bytes

    def figures(self) -> dict[str, Any]:
        held, asked = self.measured_core_hours, self.memory_asked_gib_hours
        return {
            "jobs": self.jobs,
            "core_hours": self.core_hours,
            "cpu_hours": self.cpu_hours,
            "unused_core_hours": None if held is None else max(held - self.measured_cpu_hours, 0),
            "efficiency_percent": 100 * self.measured_cpu_hours / held if held else None,
            "lost_core_hours": self.lost_core_hours,
            "memory_asked_gib_hours": asked,
            "memory_used_gib_hours": None if asked is None else self.memory_used_gib_hours,
            "memory_used_percent": 100 * self.memory_used_gib_hours / asked if asked else None,
        }


class Spread(NamedTuple):
    """The runtimes of one user's successful jobs with one request."""

    user: str
    requested_seconds: float
    jobs: int
    median: float
    low: float
    high: float
    outliers: Sequence[float]


def percentile(ordered: Sequence[float], percent: float) -> float:
    position = (len(ordered) - 1) * percent / 100
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)


def outcome_of(job: FinishedJob) -> str:
    if job.status == "completed":
        return "failed" if job.failed else "succeeded"
    return "removed" if job.status == "removed" else "ended"


@dataclass
class Tally:
    """Jobs that ran, were not routed, and ended from `start` to `end`, each once."""

    start: float
    end: float
    outcomes: Counter[str] = field(default_factory=Counter)
    over_time: dict[str, list[int]] = field(
        default_factory=lambda: {o: [0] * BINS for o in OUTCOMES}
    )
    sites: Counter[str] = field(default_factory=Counter)
    everyone: Usage = field(default_factory=Usage)
    users: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    accounts: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    # Jobs by where they come from; jobs that were not counted, and counted ones that lack a figure.
    origins: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    lacking: Counter[str] = field(default_factory=Counter)
    gaps: set[tuple[str, float, float]] = field(default_factory=set)
    first_end: float | None = None
    _runtimes: dict[tuple[str, float], "array[float]"] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)
    _slurm_runs: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)

    def add(self, job: FinishedJob) -> bool:
        """Whether the job counts."""
        origin = job.pool if job.scheduler == "slurm" else schedd_of(job.job_id)
        if (since := job.gap_since_epoch) and since < self.end and job.end_epoch > self.start:
            self.gaps.add((origin, since, job.end_epoch))
        if reason := self._reason_to_leave_out(job):
            self.left_out[reason] += 1
            return False
        is_new = not self._is_more_of_a_run(job)
        user = job.user or "unknown"
        for usage in (self.everyone, self.users[user], self.accounts[job.account or "unknown"]):
            usage.add(job, is_new)
        if is_new:
            self.origins[origin] += 1
            self._count(job, user)
        return True

    def _reason_to_leave_out(self, job: FinishedJob) -> str | None:
        if not self.start <= job.end_epoch <= self.end:
            return "outside_period"
        if (key := job.key()) in self._seen:
            return "duplicates"
        self._seen.add(key)
        return "routed" if job.routed else None if job.start_epoch else "never_ran"

    def _is_more_of_a_run(self, job: FinishedJob) -> bool:
        """A node that was cut off for a job's whole life reports its part afterwards."""
        if job.scheduler != "slurm" or job.start_epoch is None:
            return False
        start, end = self._slurm_runs.get((job.pool, job.job_id), (0, 0))
        self._slurm_runs[job.pool, job.job_id] = job.start_epoch, job.end_epoch
        return job.start_epoch < end and start < job.end_epoch

    def _count(self, job: FinishedJob, user: str) -> None:
        outcome = outcome_of(job)
        self.outcomes[outcome] += 1
        share = (job.end_epoch - self.start) / (self.end - self.start)
        self.over_time[outcome][min(int(BINS * share), BINS - 1)] += 1
        self.first_end = min(job.end_epoch, self.first_end or job.end_epoch)
        if job.status == "completed":
            self.sites[job.run_site or "unknown"] += 1
        if job.core_seconds is None or job.cpu_seconds is None:
            self.lacking["cpu"] += 1
        if not (job.memory_requested_bytes and job.memory_used_bytes):
            self.lacking["memory"] += 1
        if outcome != "succeeded":
            return
        if job.requested_seconds is None or job.runtime_seconds is None:
            self.lacking["request"] += 1
        else:
            runtimes = self._runtimes.setdefault((user, job.requested_seconds), array("d"))
            runtimes.append(job.runtime_seconds)

    def spreads(self) -> list[Spread]:
        spreads = []
        for (user, request), runtimes in sorted(self._runtimes.items()):
            ordered = sorted(runtimes)
            median, low, high = (percentile(ordered, percent) for percent in (50, 2.5, 97.5))
            outliers = [each for each in ordered if not low <= each <= high]
            spreads.append(Spread(user, request, len(ordered), median, low, high, outliers))
        return spreads


def ranked(usages: dict[str, Usage]) -> list[dict[str, Any]]:
    """Those who leave the most unused come first."""
    rows = [{"name": name, **usage.figures()} for name, usage in usages.items()]
    return sorted(rows, key=lambda row: (-(row["unused_core_hours"] or 0), row["name"]))
