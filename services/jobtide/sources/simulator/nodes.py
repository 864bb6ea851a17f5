"""The cgroup events of a simulated Slurm cluster."""

from collections.abc import Iterator
from typing import Any

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, Event, TaskCounters
from jobtide.sources.simulator.workload import MIB_PER_CORE, SimulatedJob, job_in_slot

CLUSTER = "hpc"
_SLOTS_PER_NODE = 2
# Slots are numbered from here, so that these jobs differ from the simulated pool's.
_FIRST_SLOT = 5000
# None stands for the job's own cgroup.
_STEPS = (None, "batch")


class SimulatedNodes:
    """Stands in for the node watchers of a Slurm cluster, and makes the events they would send."""

    def __init__(self, interval: float, nodes: int = 12) -> None:
        self._interval = interval
        self._slots = range(_FIRST_SLOT, _FIRST_SLOT + nodes * _SLOTS_PER_NODE)
        self._running: dict[int, SimulatedJob] = {}

    def events(self, now: float) -> Iterator[Event]:
        """The starts and ends since the last call, and a sample of every running cgroup."""
        for slot in self._slots:
            previous, job = self._running.pop(slot, None), job_in_slot(slot, now)
            if previous and previous != job:
                for step in reversed(_STEPS):
                    fields = self._sample_fields(slot, previous, step, previous.end_epoch)
                    yield CgroupEnd(**fields, final=True)
            if job is None:
                continue
            self._running[slot] = job
            for step in _STEPS:
                if job != previous:
                    cpus = tuple(range(job.profile.cores))
                    yield CgroupStart(**self._common_fields(slot, job, step, now), cpus=cpus)
                yield CgroupSample(**self._sample_fields(slot, job, step, now), populated=True)

    def _common_fields(
        self, slot: int, job: SimulatedJob, step: str | None, epoch: float
    ) -> dict[str, Any]:
        """The keyword arguments that all three cgroup events take."""
        return {
            "scheduler": "slurm",
            "site": "demo",
            "cluster": CLUSTER,
            "node": f"node{(slot - _FIRST_SLOT) // _SLOTS_PER_NODE:02}",
            "job_id": str(job.number),
            "step": step,
            "user": job.profile.owner,
            "start_epoch": float(job.start_epoch),
            "created_epoch": float(job.start_epoch),
            "epoch": float(epoch),
            "interval_seconds": self._interval,
            "memory_limit_bytes": job.profile.cores * MIB_PER_CORE << 20,
        }

    def _sample_fields(
        self, slot: int, job: SimulatedJob, step: str | None, epoch: float
    ) -> dict[str, Any]:
        """The keyword arguments that CgroupSample and CgroupEnd share."""
        profile = job.profile
        rss = int(profile.memory_share * (profile.cores * MIB_PER_CORE << 20))
        counters: dict[str, Any] = {
            "cpu_seconds": (epoch - job.start_epoch) * profile.cores * job.efficiency,
            "rss_bytes": rss,
            "memory_bytes": rss,
            "virtual_bytes": rss,
            "major_faults": 0,
            "oom_kills": 0,
        }
        tasks = (TaskCounters(task=0, **counters),) if step else ()
        held = {"cores": profile.cores, "gpu_count": profile.gpus, "tasks": tasks}
        return self._common_fields(slot, job, step, epoch) | counters | held
