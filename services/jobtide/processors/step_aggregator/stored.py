"""The stored format of a run: the JSON in a JobState event.

Replicas of different releases share the topic during an upgrade, and each loads what the others
saved. So a key never changes its name or meaning, and a new field needs a default.

The format holds the states as flags, and has none for LOST: a lost allocation is loaded as ENDED.
A transition out of LOST would need a new key, written beside `has_ended`.
"""

import msgspec
from msgspec import Struct, field

from jobtide.processors.step_aggregator.allocations import (
    AllocationState,
    NodeAllocation,
    Occupancy,
)
from jobtide.processors.step_aggregator.runs import JobRun, RunState
from jobtide.processors.step_aggregator.steps import StepOnNode


class _StoredAllocation(Struct, omit_defaults=True, gc=False):
    start_epoch: float
    heard: float
    interval_seconds: float | None = None
    epoch: float = 0
    has_ended: bool = False
    cores: int | None = None
    memory_limit_bytes: int | None = None
    gpus: int | None = None
    cpu_seconds: float | None = None
    used_cores: float | None = None
    rss_bytes: int | None = None
    max_rss_bytes: int | None = None
    oom_kills: int = 0
    empty_epoch: float | None = None
    is_stale: bool = False


class _StoredRun(Struct, omit_defaults=True):
    scheduler: str
    cluster: str
    job_id: str
    start_epoch: float
    site: str | None = None
    user: str | None = None
    offset: int = -1
    heard: float = 0
    stays: dict[str, _StoredAllocation] = field(default_factory=dict)
    earlier_stays: list[_StoredAllocation] = field(default_factory=list)
    steps: dict[str, dict[str, StepOnNode]] = field(default_factory=dict)
    step_heard: dict[str, float] = field(default_factory=dict)
    finished_epoch: float | None = None


def encode_run(run: JobRun) -> bytes:
    stored = _StoredRun(
        scheduler=run.scheduler,
        cluster=run.cluster,
        job_id=run.job_id,
        start_epoch=run.start_epoch,
        site=run.site,
        user=run.user,
        offset=run.offset,
        heard=run.last_seen,
        stays={node: _store_allocation(each) for node, each in run.allocations.items()},
        earlier_stays=[_store_allocation(each) for each in run.earlier_allocations],
        steps=run.steps,
        step_heard=run.step_last_seen,
        finished_epoch=run.finished_at,
    )
    return msgspec.json.encode(stored)


def decode_run(data: bytes) -> JobRun:
    """Raises msgspec.DecodeError if the data is not a stored run."""
    stored = msgspec.json.decode(data, type=_StoredRun)
    return JobRun(
        scheduler=stored.scheduler,
        cluster=stored.cluster,
        job_id=stored.job_id,
        start_epoch=stored.start_epoch,
        state=RunState.ACTIVE if stored.finished_epoch is None else RunState.FINISHED,
        site=stored.site,
        user=stored.user,
        offset=stored.offset,
        last_seen=stored.heard,
        allocations={node: _load_allocation(each) for node, each in stored.stays.items()},
        earlier_allocations=[_load_allocation(each) for each in stored.earlier_stays],
        steps=stored.steps,
        step_last_seen=stored.step_heard,
        finished_at=stored.finished_epoch,
    )


def _store_allocation(allocation: NodeAllocation) -> _StoredAllocation:
    return _StoredAllocation(
        start_epoch=allocation.start_epoch,
        heard=allocation.last_seen,
        interval_seconds=allocation.interval_seconds,
        epoch=allocation.epoch,
        has_ended=allocation.state is not AllocationState.RUNNING,
        cores=allocation.cores,
        memory_limit_bytes=allocation.memory_limit_bytes,
        gpus=allocation.gpus,
        cpu_seconds=allocation.cpu_seconds,
        used_cores=allocation.used_cores,
        rss_bytes=allocation.rss_bytes,
        max_rss_bytes=allocation.max_rss_bytes,
        oom_kills=allocation.oom_kills,
        empty_epoch=allocation.empty_since_epoch,
        is_stale=allocation.occupancy is Occupancy.STALE,
    )


def _load_allocation(stored: _StoredAllocation) -> NodeAllocation:
    if stored.is_stale:
        occupancy = Occupancy.STALE
    elif stored.empty_epoch is not None:
        occupancy = Occupancy.EMPTY
    else:
        occupancy = Occupancy.POPULATED
    return NodeAllocation(
        start_epoch=stored.start_epoch,
        last_seen=stored.heard,
        epoch=stored.epoch,
        state=AllocationState.ENDED if stored.has_ended else AllocationState.RUNNING,
        occupancy=occupancy,
        empty_since_epoch=stored.empty_epoch,
        interval_seconds=stored.interval_seconds,
        cores=stored.cores,
        memory_limit_bytes=stored.memory_limit_bytes,
        gpus=stored.gpus,
        cpu_seconds=stored.cpu_seconds,
        used_cores=stored.used_cores,
        rss_bytes=stored.rss_bytes,
        max_rss_bytes=stored.max_rss_bytes,
        oom_kills=stored.oom_kills,
    )
