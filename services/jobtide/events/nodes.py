"""What the kernel knows: cgroups, steps, and jobs across their nodes."""

from collections.abc import Hashable

from msgspec import Struct

from jobtide.events.base import Event, job_key
from jobtide.events.observations import Observation, SourceKey
from jobtide.runtime.services import AGGREGATOR


class TaskCounters(Struct, kw_only=True):
    """One task of a step."""

    task: int
    cpu_seconds: float | None = None
    user_cpu_seconds: float | None = None
    system_cpu_seconds: float | None = None
    rss_bytes: int | None = None
    memory_bytes: int | None = None
    memory_peak_bytes: int | None = None
    virtual_bytes: int | None = None
    major_faults: int | None = None
    oom_kills: int | None = None


class CgroupStart(Event, kw_only=True):
    """A job or step began on a node."""

    scheduler: str
    site: str | None = None
    cluster: str
    node: str
    job_id: str
    step: str | None = None
    uid: int | None = None
    user: str | None = None
    start_epoch: float
    created_epoch: float
    epoch: float
    interval_seconds: float | None = None
    found_at_start_up: bool = False
    cpus: tuple[int, ...] | None = None
    mems: tuple[int, ...] | None = None
    memory_limit_bytes: int | None = None
    memory_soft_limit_bytes: int | None = None
    devices: tuple[str, ...] | None = None
    gpus: tuple[str, ...] | None = None

    def key(self) -> str:
        return job_key(self.scheduler, self.cluster, self.job_id)


class CgroupSample(Event, kw_only=True):
    """The counters of a job or step on a node."""

    scheduler: str
    site: str | None = None
    cluster: str
    node: str
    job_id: str
    step: str | None = None
    uid: int | None = None
    user: str | None = None
    start_epoch: float
    created_epoch: float
    epoch: float
    interval_seconds: float | None = None
    cpu_seconds: float | None = None
    user_cpu_seconds: float | None = None
    system_cpu_seconds: float | None = None
    rss_bytes: int | None = None
    memory_bytes: int | None = None
    memory_peak_bytes: int | None = None
    virtual_bytes: int | None = None
    major_faults: int | None = None
    oom_kills: int | None = None
    cores: int | None = None
    memory_limit_bytes: int | None = None
    gpu_count: int | None = None
    tasks: tuple[TaskCounters, ...] = ()
    populated: bool | None = None

    def key(self) -> str:
        return job_key(self.scheduler, self.cluster, self.job_id)


class CgroupEnd(Event, kw_only=True):
    """A job or step ended on a node."""

    scheduler: str
    site: str | None = None
    cluster: str
    node: str
    job_id: str
    step: str | None = None
    uid: int | None = None
    user: str | None = None
    start_epoch: float
    created_epoch: float
    epoch: float
    interval_seconds: float | None = None
    cpu_seconds: float | None = None
    user_cpu_seconds: float | None = None
    system_cpu_seconds: float | None = None
    rss_bytes: int | None = None
    memory_bytes: int | None = None
    memory_peak_bytes: int | None = None
    virtual_bytes: int | None = None
    major_faults: int | None = None
    oom_kills: int | None = None
    cores: int | None = None
    memory_limit_bytes: int | None = None
    gpu_count: int | None = None
    tasks: tuple[TaskCounters, ...] = ()
    final: bool = False

    def key(self) -> str:
        return job_key(self.scheduler, self.cluster, self.job_id)


NodeEvent = CgroupStart | CgroupSample | CgroupEnd


class StepStats(Event, kw_only=True):
    """One step across its nodes, as sstat gives it."""

    scheduler: str
    cluster: str
    job_id: str
    step: str
    user: str | None = None
    job_start_epoch: float
    start_epoch: float
    epoch: float
    ended: bool = False
    nodes: int
    tasks: int
    cores: int | None = None
    cpu_seconds: float | None = None
    oom_kills: int | None = None
    max_rss_bytes: int | None = None
    max_rss_node: str | None = None
    max_rss_task: int | None = None
    ave_rss_bytes: float | None = None
    max_virtual_bytes: int | None = None
    max_virtual_node: str | None = None
    max_virtual_task: int | None = None
    ave_virtual_bytes: float | None = None
    max_pages: int | None = None
    max_pages_node: str | None = None
    max_pages_task: int | None = None
    ave_pages: float | None = None
    min_cpu_seconds: float | None = None
    min_cpu_node: str | None = None
    min_cpu_task: int | None = None
    ave_cpu_seconds: float | None = None
    silent_nodes: tuple[str, ...] = ()

    def key(self) -> str:
        return job_key(self.scheduler, self.cluster, self.job_id)


class JobUsage(Observation, kw_only=True):
    """One running job's total across its nodes, in one cycle."""

    scheduler: str
    site: str | None = None
    cluster: str
    job_id: str
    user: str | None = None
    start_epoch: float
    nodes: tuple[str, ...] = ()
    node_cores: tuple[int | None, ...] = ()
    node_cpu_seconds: tuple[float | None, ...] = ()
    node_window_seconds: tuple[float | None, ...] = ()
    silent_nodes: tuple[str, ...] = ()
    used_cores: float | None = None
    rss_bytes: int | None = None
    memory_limit_bytes: int | None = None
    gpus: int | None = None

    def key(self) -> str:
        return job_key(self.scheduler, self.cluster, self.job_id)

    def source(self) -> SourceKey:
        return "nodes", AGGREGATOR

    def identity(self) -> Hashable:
        return self.key()


class JobState(Event, kw_only=True):
    """The step aggregator's memory of one job."""

    job_key: str
    state: bytes | None = None

    def key(self) -> str:
        return self.job_key

    def is_tombstone(self) -> bool:
        return self.state is None
