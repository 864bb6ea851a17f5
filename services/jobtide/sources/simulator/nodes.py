"""What the watchers of a made-up Slurm cluster would send."""

from collections.abc import Iterator
from typing import Any

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, Event, TaskCounters
from jobtide.sources.simulator.workload import MIB_PER_CORE, Run, run_at

CLUSTER = "hpc"
SEATS_PER_NODE = 2
# Keeps these jobs apart from the pool's.
_FIRST_SEAT = 5000
_STEPS = (None, "batch")


class SimulatedNodes:
    def __init__(self, interval: float, nodes: int = 12) -> None:
        self._interval = interval
        self._seats = range(_FIRST_SEAT, _FIRST_SEAT + nodes * SEATS_PER_NODE)
        self._running: dict[int, Run] = {}

    def events(self, now: float) -> Iterator[Event]:
        """What has happened since the last call, and a sample of everything."""
        for seat in self._seats:
            before, run = self._running.pop(seat, None), run_at(seat, now)
            for step in reversed(_STEPS) if before and before != run else ():
                assert before
                yield CgroupEnd(**self._figures(seat, before, step, before.end), final=True)
            if run is None:
                continue
            self._running[seat] = run
            for step in _STEPS:
                if run != before:
                    cpus = tuple(range(run.habit.cores))
                    yield CgroupStart(**self._common(seat, run, step, now), cpus=cpus)
                yield CgroupSample(**self._figures(seat, run, step, now), populated=True)

    def _common(self, seat: int, run: Run, step: str | None, epoch: float) -> dict[str, Any]:
        return {
            "scheduler": "slurm",
            "site": "demo",
            "cluster": CLUSTER,
            "node": f"node{(seat - _FIRST_SEAT) // SEATS_PER_NODE:02}",
            "job_id": str(run.number),
            "step": step,
            "user": run.habit.owner,
            "start_epoch": float(run.start),
            "created_epoch": float(run.start),
            "epoch": float(epoch),
            "interval_seconds": self._interval,
            "memory_limit_bytes": run.habit.cores * MIB_PER_CORE << 20,
        }

    def _figures(self, seat: int, run: Run, step: str | None, epoch: float) -> dict[str, Any]:
        habit = run.habit
        rss = int(habit.memory_share * (habit.cores * MIB_PER_CORE << 20))
        counters: dict[str, Any] = {
            "cpu_seconds": (epoch - run.start) * habit.cores * run.efficiency,
            "rss_bytes": rss,
            "memory_bytes": rss,
            "virtual_bytes": rss,
            "major_faults": 0,
            "oom_kills": 0,
        }
        tasks = (TaskCounters(task=0, **counters),) if step else ()
        held = {"cores": habit.cores, "gpu_count": habit.gpus, "tasks": tasks}
        return self._common(seat, run, step, epoch) | counters | held
