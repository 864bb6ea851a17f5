"""Core-hours and memory, summed over the jobs of a user, an account or the whole report."""

from dataclasses import dataclass

from msgspec import Struct

from jobtide.events import FinishedJob

_BYTE_SECONDS_PER_GIB_HOUR = 3600 << 30


class UsageFigures(Struct, frozen=True, kw_only=True):
    """What the report shows for a group of jobs. The fields are keys of summary.json, in order."""

    jobs: int
    core_hours: float
    cpu_hours: float
    unused_core_hours: float | None
    efficiency_percent: float | None
    lost_core_hours: float | None
    memory_asked_gib_hours: float | None
    memory_used_gib_hours: float | None
    memory_used_percent: float | None


# A dataclass, because its fields are set for every job and a Struct is slower at that.
@dataclass(slots=True)
class UsageTotals:
    """The running sums for a group of jobs. A sum is None until some job has the figure."""

    jobs: int = 0
    core_hours: float = 0
    cpu_hours: float = 0
    lost_core_hours: float | None = None
    # Each pair is the two parts of a ratio, so it sums only the jobs that have both.
    measured_core_hours: float | None = None
    measured_cpu_hours: float = 0
    memory_asked_gib_hours: float | None = None
    memory_used_gib_hours: float = 0

    def add_hours(self, job: FinishedJob) -> None:
        """Add one record's hours. The caller counts `jobs`, as a job can have several records."""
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
            gib_hours_per_byte = core_seconds / job.cores / _BYTE_SECONDS_PER_GIB_HOUR
            asked = gib_hours_per_byte * job.memory_requested_bytes
            self.memory_asked_gib_hours = (self.memory_asked_gib_hours or 0) + asked
            self.memory_used_gib_hours += gib_hours_per_byte * job.memory_used_bytes

    def figures(self) -> UsageFigures:
        held, asked = self.measured_core_hours, self.memory_asked_gib_hours
        return UsageFigures(
            jobs=self.jobs,
            core_hours=self.core_hours,
            cpu_hours=self.cpu_hours,
            unused_core_hours=None if held is None else max(held - self.measured_cpu_hours, 0),
            efficiency_percent=100 * self.measured_cpu_hours / held if held else None,
            lost_core_hours=self.lost_core_hours,
            memory_asked_gib_hours=asked,
            memory_used_gib_hours=None if asked is None else self.memory_used_gib_hours,
            memory_used_percent=100 * self.memory_used_gib_hours / asked if asked else None,
        )
