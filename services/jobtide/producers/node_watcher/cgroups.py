"""One job on this node, with its steps: what we know of it, and its events."""

import os
import time
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, TaskCounters
from jobtide.producers.node_watcher import files
from jobtide.producers.node_watcher.files import Counters
from jobtide.producers.node_watcher.layout import Tree
from jobtide.producers.node_watcher.processes import Processes, user_name
from jobtide.runtime.settings import Nodes

# A clock that is off by more than this was set, and not just read a moment earlier.
_CLOCK_STEP_SECONDS = 1


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Cgroup(Struct):
    """Saved in the spool as JSON, so it is a stored format: only add fields, with defaults."""

    folder: str
    step: str | None
    created_epoch: float
    # For each of the tree's folders that has it, its inode; 0 if it was gone before we looked.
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


class Record(Struct):
    """A job's Cgroups, and whose they are. A stored format, like Cgroup."""

    tree: str
    scheduler: str
    node: str
    boot_id: str
    job_id: str | None
    uid: int | None
    own: Cgroup
    steps: dict[str, Cgroup] = field(default_factory=dict)
    # v1 counts a kill only in the task's cgroup, which goes with its step.
    oom_kills_of_ended_steps: int = 0
    # When the node booted, by its clock as it stood when the job was first seen.
    boot_epoch: float | None = None


class Job:
    def __init__(self, record: Record, tree: Tree, settings: Nodes, processes: Processes) -> None:
        self.record = record
        self.tree = tree
        self._settings = settings
        self._processes = processes

    def own_time(self, now: float) -> float:
        """The time by the job's clock, which is never set: a step would distort its windows."""
        if self.record.boot_epoch is None:
            self.record.boot_epoch = time.time() - uptime()
        steady = self.record.boot_epoch + uptime()
        return steady if abs(now - steady) > _CLOCK_STEP_SECONDS else now

    def pids(self, folder: str) -> Iterator[int]:
        for base in self.tree.listed:
            yield from files.pids_beneath(f"{base}/{folder}")

    def identify(self) -> bool:
        """Learn the id and user where the path lacks them. True once both are known."""
        record, tree = self.record, self.tree
        if record.job_id is None and tree.scheduler == "htcondor":
            record.job_id = self._processes.condor_job_id(self.pids(record.own.folder))
        elif record.job_id is None:
            folders = [
                tree.path("memory", f"{step.folder}/slurm") for step in record.steps.values()
            ]
            daemons = [pid for folder in folders for pid in files.pids(folder)]
            record.job_id = self._processes.slurm_job_id(daemons)
        if record.uid is None:
            record.uid = self._task_owner() or self._processes.uid(self.pids(record.own.folder))
        return record.job_id is not None and record.uid is not None

    def _task_owner(self) -> int | None:
        for step in self.record.steps.values():
            for folder in files.task_folders(self.tree, "memory", step.folder).values():
                try:
                    return os.stat(self.tree.path("memory", folder)).st_uid
                except OSError:
                    continue
        return None

    def _common(self, cgroup: Cgroup, epoch: float) -> dict[str, Any]:
        record, settings = self.record, self._settings
        has_samples = settings.job_samples or settings.step_samples
        return {
            "scheduler": record.scheduler,
            "site": settings.site,
            "cluster": settings.cluster or "default",
            "node": record.node,
            "job_id": record.job_id,
            "step": cgroup.step,
            "uid": record.uid,
            "user": user_name(record.uid),
            "start_epoch": record.own.created_epoch,
            "created_epoch": cgroup.created_epoch,
            "epoch": epoch,
            "interval_seconds": settings.interval if has_samples else None,
        }

    def _figures(self, cgroup: Cgroup, epoch: float, counters: Counters) -> dict[str, Any]:
        figures = self._common(cgroup, epoch)
        figures.update(zip(Counters._fields, counters, strict=True))
        figures["cores"] = cgroup.cores
        figures["memory_limit_bytes"] = cgroup.memory_limit_bytes
        figures["gpu_count"] = None if cgroup.gpus is None else len(cgroup.gpus)
        return figures

    def _learn_limits(self, cgroup: Cgroup) -> dict[str, Any]:
        limits = files.limits(self.tree, cgroup.folder, cgroup.step is not None)
        cgroup.cores = len(limits["cpus"]) if limits["cpus"] else None
        cgroup.memory_limit_bytes = limits["memory_limit_bytes"]
        return limits

    def _learn_gpus(self, cgroup: Cgroup) -> None:
        if cgroup.gpus is None and self.record.scheduler == "slurm":
            of_job = cgroup.step in (None, "batch")
            cgroup.gpus = self._processes.gpus(self.pids(cgroup.folder), of_job)

    def start(self, cgroup: Cgroup, now: float) -> CgroupStart:
        cgroup.is_announced, cgroup.last_epoch = True, now
        self._learn_gpus(cgroup)
        return CgroupStart(
            **self._common(cgroup, now),
            **self._learn_limits(cgroup),
            found_at_start_up=cgroup.found_at_start_up,
            gpus=cgroup.gpus,
        )

    def sample(self, cgroup: Cgroup, now: float) -> CgroupSample | None:
        """None if its CPU counter went down: it is another cgroup of the same name."""
        before = cgroup.last.cpu_seconds
        counters = files.counters(self.tree, cgroup.folder)
        if before and counters.cpu_seconds is not None and counters.cpu_seconds < before:
            return None
        # What was not yet there at the start has a few more chances.
        if now - cgroup.created_epoch < 3 * self._settings.interval + 1:
            self._learn_limits(cgroup)
            self._learn_gpus(cgroup)
            self.identify()
        tasks = () if cgroup.step is None else files.tasks(self.tree, cgroup.folder)
        counters = self._remember(cgroup, counters, tasks, now)
        populated = None
        if cgroup.step is None:
            has_run = before is not None and (counters.cpu_seconds or 0) > before
            populated = has_run or files.is_populated(self.tree, cgroup.folder)
        if counters.cpu_seconds is not None and counters.cpu_seconds != before:
            cgroup.is_final = cgroup.is_final and counters.cpu_seconds - (before or 0) < 0.05
        return CgroupSample(
            **self._figures(cgroup, now, counters), tasks=tasks, populated=populated
        )

    def read_final_counters(self, step: Cgroup | None, now: float) -> None:
        """A task has ended, and in a moment there may be nothing left to read."""
        own = self.record.own
        readings = [(each, files.counters(self.tree, each.folder)) for each in (step, own) if each]
        for cgroup, counters in readings:
            if counters.cpu_seconds is not None and counters.cpu_seconds < (
                cgroup.last.cpu_seconds or 0
            ):
                continue
            tasks = () if cgroup is own else files.tasks(self.tree, cgroup.folder)
            # The tasks' folders go one by one: some of them are no better than the last sample.
            is_whole = len(tasks) >= len(cgroup.tasks) and all(t.cpu_seconds for t in tasks)
            self._remember(cgroup, counters, tasks, now, keep_tasks=is_whole)
            if counters.cpu_seconds is not None:
                cgroup.is_final = not self._has_tasks_running(cgroup)

    def _has_tasks_running(self, cgroup: Cgroup) -> bool:
        if self.record.scheduler == "htcondor":
            return files.is_populated(self.tree, cgroup.folder)
        steps = self.record.steps.values() if cgroup.step is None else [cgroup]
        return any(
            any(files.pids_beneath(self.tree.path("cpuacct", folder)))
            for step in steps
            for folder in files.task_folders(self.tree, "cpuacct", step.folder).values()
        )

    def _remember(
        self,
        cgroup: Cgroup,
        counters: Counters,
        tasks: tuple[TaskCounters, ...],
        now: float,
        keep_tasks: bool = True,
    ) -> Counters:
        if not self.tree.is_v2 and counters.oom_kills is not None:
            beneath = sum(task.oom_kills or 0 for task in tasks)
            if cgroup.step is None:
                beneath = self.record.oom_kills_of_ended_steps
                beneath += sum(step.last.oom_kills or 0 for step in self.record.steps.values())
            if kills := max(counters.oom_kills + beneath, cgroup.last.oom_kills or 0):
                counters = counters._replace(oom_kills=kills)
        cgroup.last = counters.over(cgroup.last)
        cgroup.last_epoch = now
        if tasks and keep_tasks:
            cgroup.tasks = tasks
        return counters

    def end(self, cgroup: Cgroup, epoch: float) -> CgroupEnd:
        record, counters = self.record, cgroup.last
        if cgroup.step is not None:
            record.oom_kills_of_ended_steps += counters.oom_kills or 0
        elif record.oom_kills_of_ended_steps > (counters.oom_kills or 0):
            counters = counters._replace(oom_kills=record.oom_kills_of_ended_steps)
        figures = self._figures(cgroup, epoch, counters)
        return CgroupEnd(**figures, tasks=cgroup.tasks, final=cgroup.is_final)
