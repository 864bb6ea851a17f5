"""The stored format of a tracked job: the JSON in the spool's state table.

A watcher opens the spool that an earlier or a later release left. So a key never changes its name
or meaning, and a new field needs a default.

The format holds the states as flags. A cgroup that was WAITING is loaded as DEFERRED, since its
deadline is not saved.
"""

import msgspec
from msgspec import Struct, field

from jobtide.events import TaskCounters
from jobtide.producers.node_watcher.cgroups import CgroupState, Finality, TrackedCgroup, TrackedJob
from jobtide.producers.node_watcher.files import Counters


class _StoredCgroup(Struct):
    folder: str
    step: str | None
    created_epoch: float
    inodes: dict[str, int] = field(default_factory=dict)
    is_announced: bool = False
    found_at_start_up: bool = False
    cores: int | None = None
    memory_limit_bytes: int | None = None
    gpus: tuple[str, ...] | None = None
    last: Counters = Counters()
    last_epoch: float = 0
    is_final: bool = False
    tasks: tuple[TaskCounters, ...] = ()


class _StoredJob(Struct):
    tree: str
    scheduler: str
    node: str
    boot_id: str
    job_id: str | None
    uid: int | None
    own: _StoredCgroup
    steps: dict[str, _StoredCgroup] = field(default_factory=dict)
    oom_kills_of_ended_steps: int = 0
    boot_epoch: float | None = None


def encode_job(job: TrackedJob) -> bytes:
    stored = _StoredJob(
        tree=job.tree_name,
        scheduler=job.scheduler,
        node=job.node,
        boot_id=job.boot_id,
        job_id=job.job_id,
        uid=job.uid,
        own=_store_cgroup(job.cgroup),
        steps={step: _store_cgroup(cgroup) for step, cgroup in job.steps.items()},
        oom_kills_of_ended_steps=job.oom_kills_of_ended_steps,
        boot_epoch=job.boot_epoch,
    )
    return msgspec.json.encode(stored)


def decode_job(data: bytes) -> TrackedJob:
    """Raises msgspec.DecodeError if the data is not a stored job."""
    stored = msgspec.json.decode(data, type=_StoredJob)
    return TrackedJob(
        tree_name=stored.tree,
        scheduler=stored.scheduler,
        node=stored.node,
        boot_id=stored.boot_id,
        boot_epoch=stored.boot_epoch,
        job_id=stored.job_id,
        uid=stored.uid,
        cgroup=_load_cgroup(stored.own),
        steps={step: _load_cgroup(cgroup) for step, cgroup in stored.steps.items()},
        oom_kills_of_ended_steps=stored.oom_kills_of_ended_steps,
    )


def _store_cgroup(cgroup: TrackedCgroup) -> _StoredCgroup:
    return _StoredCgroup(
        folder=cgroup.folder,
        step=cgroup.step,
        created_epoch=cgroup.created_epoch,
        inodes=cgroup.inodes,
        is_announced=cgroup.state is CgroupState.STARTED,
        found_at_start_up=cgroup.found_at_start_up,
        cores=cgroup.cores,
        memory_limit_bytes=cgroup.memory_limit_bytes,
        gpus=cgroup.gpus,
        last=cgroup.counters,
        last_epoch=cgroup.read_epoch,
        is_final=cgroup.finality is Finality.FINAL,
        tasks=cgroup.tasks,
    )


def _load_cgroup(stored: _StoredCgroup) -> TrackedCgroup:
    return TrackedCgroup(
        folder=stored.folder,
        step=stored.step,
        created_epoch=stored.created_epoch,
        state=CgroupState.STARTED if stored.is_announced else CgroupState.DEFERRED,
        finality=Finality.FINAL if stored.is_final else Finality.PROVISIONAL,
        inodes=stored.inodes,
        found_at_start_up=stored.found_at_start_up,
        cores=stored.cores,
        memory_limit_bytes=stored.memory_limit_bytes,
        gpus=stored.gpus,
        counters=stored.last,
        read_epoch=stored.last_epoch,
        tasks=stored.tasks,
    )
