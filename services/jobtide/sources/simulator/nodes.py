"""The cgroup events of a simulated Slurm cluster."""

from collections.abc import Iterator
from typing import Any

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, Event, TaskCounters
from jobtide.sources.simulator.slurm_runs import NODES, SLOTS_PER_NODE, Run, run_at

SITE = "demo"
CLUSTER = "hpc"
# None stands for the job's own cgroup.
_STEPS = (None, "batch")


class SimulatedNodes:
    """Stands in for the node watchers of a Slurm cluster, and makes the events they would send."""

    def __init__(self, interval: float, nodes: int = NODES) -> None:
        self._interval = interval
        self._slots = range(nodes * SLOTS_PER_NODE)
        self._running: dict[int, Run] = {}

    def events(self, now: float) -> Iterator[Event]:
        """The starts and ends since the last call, and a sample of every running cgroup."""
        for slot in self._slots:
            previous, run = self._running.pop(slot, None), run_at(slot, now)
            if previous and previous != run:
                for step in reversed(_STEPS):
                    fields = self._sample_fields(previous, step, previous.end_epoch)
                    yield CgroupEnd(**fields, final=True)
            if run is None:
                continue
            self._running[slot] = run
            for step in _STEPS:
                if run != previous:
                    cpus = tuple(range(run.profile.cores))
                    yield CgroupStart(**self._common_fields(run, step, now), cpus=cpus)
                yield CgroupSample(**self._sample_fields(run, step, now), populated=True)

    def _common_fields(self, run: Run, step: str | None, epoch: float) -> dict[str, Any]:
        """The keyword arguments that all three cgroup events take."""
        return {
            "scheduler": "slurm",
            "site": SITE,
            "cluster": CLUSTER,
            "node": run.node,
            "job_id": str(run.raw_id),
            "step": step,
            "user": run.profile.owner,
            "start_epoch": float(run.start_epoch),
            "created_epoch": float(run.start_epoch),
            "epoch": float(epoch),
            "interval_seconds": self._interval,
            "memory_limit_bytes": run.memory_limit_bytes,
        }

    def _sample_fields(self, run: Run, step: str | None, epoch: float) -> dict[str, Any]:
        """The keyword arguments that CgroupSample and CgroupEnd share."""
        rss = run.rss_bytes(epoch)
        counters: dict[str, Any] = {
            "cpu_seconds": run.cpu_seconds(epoch),
            "rss_bytes": rss,
            "memory_bytes": rss,
            "virtual_bytes": rss,
            "major_faults": 0,
            "oom_kills": int(run.was_killed_for_memory(epoch)),
        }
        tasks = (TaskCounters(task=0, **counters),) if step else ()
        held = {"cores": run.profile.cores, "gpu_count": run.profile.gpus, "tasks": tasks}
        return self._common_fields(run, step, epoch) | counters | held
