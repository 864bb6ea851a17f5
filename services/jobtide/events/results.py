"""The events that the processor and the consumer loop publish."""

from msgspec import Struct

from jobtide.events.base import Event, job_key
from jobtide.events.observations import Source


class JobEfficiency(Event, kw_only=True):
    """One running job in one cycle, joined and validated."""

    cycle: int
    scheduler: str
    site: str
    pool: str
    job_id: str
    owner: str | None = None
    account: str | None = None
    host: str | None = None
    nodes: tuple[str, ...] = ()
    schedd: str | None = None
    start_epoch: int | None = None
    cores: int | None = None
    witness: str | None = None
    cpu_seconds: float | None = None
    window_seconds: float | None = None
    efficiency_percent: float | None = None
    used_cores: float | None = None
    used_cores_witness: str | None = None
    memory_held_bytes: int | None = None
    memory_used_bytes: int | None = None
    gpus: int | None = None
    used_gpus: float | None = None
    used_cores_age_seconds: int | None = None
    memory_witness: str | None = None
    memory_window_seconds: int | None = None
    slots: int | None = None
    suspended: bool = False

    def key(self) -> str:
        return job_key(self.scheduler, self.pool, self.job_id)

    def cores_in_use(self) -> float | None:
        """The cores that the job uses now, or else its average over the run, or else None."""
        if self.used_cores is None and self.cpu_seconds is not None and self.window_seconds:
            return self.cpu_seconds / self.window_seconds
        return self.used_cores


class Finding(Event, kw_only=True):
    """A problem that validation found: sources that disagree, unusable input or lost data."""

    cycle: int | None = None
    kind: str
    scheduler: str | None = None
    pool: str | None = None
    job_id: str | None = None
    detail: str

    def key(self) -> str:
        return job_key(self.scheduler, self.pool, self.job_id) if self.job_id else self.kind


class Metric(Event, kw_only=True):
    """One point of one series."""

    cycle: int
    path: str
    value: float
    cycle_points: int

    def key(self) -> str:
        return self.path


class GroupSums(Struct, kw_only=True):
    """One partition's totals for one group of series, such as those of one owner."""

    origin: str
    base: str
    kind: str
    name: str
    totals: dict[str, float]


class PartialSums(Event, kw_only=True):
    """One chunk of one partition's sums for one cycle."""

    cycle: int
    partition: int
    partitions: int
    attempt: str
    chunk: int
    chunks: int
    polls: dict[str, str]
    sources: tuple[Source, ...] = ()
    groups: tuple[GroupSums, ...] = ()

    def key(self) -> str:
        return ""


class DeadLetter(Event, kw_only=True):
    """A message that could not be decoded."""

    topic: str
    partition: int
    offset: int
    reason: str
    value: bytes | None = None
    headers: dict[str, bytes]

    def key(self) -> str:
        return ""
