"""Reading one job's cgroups and processes, and making its events from them."""

import os
from collections.abc import Iterator

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, TaskCounters
from jobtide.producers.node_watcher import files
from jobtide.producers.node_watcher.cgroups import (
    Finality,
    FinalityTrigger,
    TrackedCgroup,
    TrackedJob,
)
from jobtide.producers.node_watcher.event_fields import identity_fields, usage_fields
from jobtide.producers.node_watcher.files import Counters, Limits
from jobtide.producers.node_watcher.layout import Tree
from jobtide.producers.node_watcher.processes import Processes, boot_epoch, uptime
from jobtide.runtime.settings import Nodes

# A clock that is off by more than this was set, and not just read a moment earlier.
_CLOCK_STEP_SECONDS = 1
# For this many samples, what was missing at a cgroup's start is looked for again.
_EARLY_SAMPLES = 3
# Counters stay final if the CPU time grows by less than this.
_NEGLIGIBLE_CPU_SECONDS = 0.05


class JobSampler:
    """The reader of one job's cgroups and processes.

    It keeps what it reads in the TrackedJob, and builds the job's events. JobTable decides when
    they are sent. A file that cannot be read gives None, so no method raises OSError.
    """

    def __init__(self, job: TrackedJob, tree: Tree, settings: Nodes, processes: Processes) -> None:
        self.job = job
        self.tree = tree
        self._settings = settings
        self._processes = processes

    def job_time(self, now: float) -> float:
        """`now`, without any step that the system clock has made since the job was first seen.

        Job durations follow the monotonic clock, because a step would distort their efficiency.
        """
        if self.job.boot_epoch is None:
            self.job.boot_epoch = boot_epoch()
        monotonic_now = self.job.boot_epoch + uptime()
        if abs(now - monotonic_now) > _CLOCK_STEP_SECONDS:
            return monotonic_now
        return now

    def identify(self) -> bool:
        """Look for the job's id and user where its path lacks them. True once both are known."""
        job = self.job
        if job.job_id is None:
            job.job_id = self._find_job_id()
        if job.uid is None:
            job.uid = self._task_owner() or self._processes.uid(self._pids(job.cgroup))
        return job.job_id is not None and job.uid is not None

    def note_if_empty(self, now: float) -> None:
        """While an HTCondor cgroup waits for a job, its time and its counts are not that job's."""
        cgroup = self.job.cgroup
        counters = files.counters(self.tree, cgroup.folder)
        if not files.is_populated(self.tree, cgroup.folder):
            cgroup.created_epoch, cgroup.baseline = round(now, 3), counters

    def has_next_job(self) -> bool:
        """Whether an HTCondor cgroup that was seen empty now holds another job."""
        if self.job.scheduler != "htcondor" or self.job.cgroup.finality is not Finality.FINAL:
            return False
        return self._find_job_id() not in (None, self.job.job_id)

    def start(self, cgroup: TrackedCgroup, now: float) -> CgroupStart:
        """Read the cgroup's limits and GPUs, and build its start."""
        if cgroup.baseline is not None:
            self._date_by_processes(cgroup, now)
        cgroup.read_epoch = now
        self._read_gpus(cgroup)
        limits = self._read_limits(cgroup)
        return CgroupStart(
            **identity_fields(self.job, cgroup, now, self._settings),
            found_at_start_up=cgroup.found_at_start_up,
            cpus=limits.cpus,
            mems=limits.mems,
            memory_limit_bytes=limits.memory_limit_bytes,
            memory_soft_limit_bytes=limits.memory_soft_limit_bytes,
            devices=limits.devices,
            gpus=cgroup.gpus,
        )

    def sample(self, cgroup: TrackedCgroup, now: float) -> CgroupSample | None:
        """Read the cgroup's counters, and build a sample.

        Returns None if its CPU time went down, which means another cgroup of the same name.
        """
        counters = self._read_counters(cgroup)
        cpu_before, cpu_now = cgroup.counters.cpu_seconds, counters.cpu_seconds
        if _has_gone_down(cpu_before, cpu_now):
            return None
        if now - cgroup.created_epoch < _EARLY_SAMPLES * self._settings.interval + 1:
            self._read_limits(cgroup)
            self._read_gpus(cgroup)
            self.identify()
        tasks = self._read_tasks(cgroup)
        counters = self._remember(cgroup, counters, tasks, now)
        if tasks:
            cgroup.tasks = tasks
        populated = None
        if cgroup.step is None:
            has_run = cpu_before is not None and (cpu_now or 0) > cpu_before
            populated = has_run or files.is_populated(self.tree, cgroup.folder)
        if cpu_now is not None and cpu_now - (cpu_before or 0) >= _NEGLIGIBLE_CPU_SECONDS:
            cgroup.advance_finality(FinalityTrigger.STILL_RUNNING)
        return CgroupSample(
            **identity_fields(self.job, cgroup, now, self._settings),
            **usage_fields(cgroup, counters),
            tasks=tasks,
            populated=populated,
        )

    def read_final_counters(self, step: str | None, now: float) -> None:
        """Read the step and the job when a task has exited, before their cgroups are removed."""
        cgroups = [self.job.cgroup]
        if step in self.job.steps:
            cgroups.insert(0, self.job.steps[step])
        # Both are read before anything else, since they can vanish at any moment.
        readings = [self._read_counters(cgroup) for cgroup in cgroups]
        for cgroup, counters in zip(cgroups, readings, strict=True):
            if _has_gone_down(cgroup.counters.cpu_seconds, counters.cpu_seconds):
                continue
            tasks = self._read_tasks(cgroup)
            self._remember(cgroup, counters, tasks, now)
            # The tasks' folders are removed one by one. The last sample is better than a part.
            has_every_task = len(tasks) >= len(cgroup.tasks)
            if has_every_task and all(task.cpu_seconds for task in tasks):
                cgroup.tasks = tasks
            if counters.cpu_seconds is None:
                continue
            if self._has_tasks_running(cgroup):
                cgroup.advance_finality(FinalityTrigger.STILL_RUNNING)
            else:
                cgroup.advance_finality(FinalityTrigger.NO_TASK_LEFT)

    def end(self, cgroup: TrackedCgroup, epoch: float) -> CgroupEnd:
        """Build the cgroup's end from its last known counters. Call it once for each cgroup."""
        job, counters = self.job, cgroup.counters
        if cgroup.step is not None:
            job.oom_kills_of_ended_steps += counters.oom_kills or 0
        elif job.oom_kills_of_ended_steps > (counters.oom_kills or 0):
            counters = counters._replace(oom_kills=job.oom_kills_of_ended_steps)
        return CgroupEnd(
            **identity_fields(job, cgroup, epoch, self._settings),
            **usage_fields(cgroup, counters),
            tasks=cgroup.tasks,
            final=cgroup.finality is Finality.FINAL,
        )

    def _read_counters(self, cgroup: TrackedCgroup) -> Counters:
        counters = files.counters(self.tree, cgroup.folder)
        if cgroup.baseline and _has_gone_down(cgroup.baseline.cpu_seconds, counters.cpu_seconds):
            # The counters were reset for the new job.
            cgroup.baseline = None
        return counters.since(cgroup.baseline) if cgroup.baseline else counters

    def _date_by_processes(self, cgroup: TrackedCgroup, now: float) -> None:
        """A job in a reused cgroup began with its oldest process, after the cgroup stood empty."""
        name = os.path.basename(cgroup.folder)
        if began := self._processes.earliest_start(self._pids(cgroup), name):
            by_job_clock = began - boot_epoch() + (self.job.boot_epoch or boot_epoch())
            cgroup.created_epoch = round(min(max(by_job_clock, cgroup.created_epoch), now), 3)

    def _pids(self, cgroup: TrackedCgroup) -> Iterator[int]:
        for base in self.tree.listed:
            yield from files.pids_beneath(f"{base}/{cgroup.folder}")

    def _find_job_id(self) -> str | None:
        if self.tree.scheduler == "htcondor":
            return self._processes.condor_job_id(self._pids(self.job.cgroup))
        step_daemons = [
            pid
            for step in self.job.steps.values()
            for pid in files.pids(self.tree.path("memory", f"{step.folder}/slurm"))
        ]
        return self._processes.slurm_job_id(step_daemons)

    def _task_owner(self) -> int | None:
        for step in self.job.steps.values():
            for folder in files.task_folders(self.tree, "memory", step.folder).values():
                try:
                    return os.stat(self.tree.path("memory", folder)).st_uid
                except OSError:
                    continue
        return None

    def _read_limits(self, cgroup: TrackedCgroup) -> Limits:
        limits = files.limits(self.tree, cgroup.folder, is_step=cgroup.step is not None)
        cgroup.cores = len(limits.cpus) if limits.cpus else None
        cgroup.memory_limit_bytes = limits.memory_limit_bytes
        return limits

    def _read_gpus(self, cgroup: TrackedCgroup) -> None:
        if cgroup.gpus is None and self.job.scheduler == "slurm":
            of_job = cgroup.step in (None, "batch")
            cgroup.gpus = self._processes.gpus(self._pids(cgroup), of_job)

    def _read_tasks(self, cgroup: TrackedCgroup) -> tuple[TaskCounters, ...]:
        if cgroup.step is None:
            return ()
        return files.tasks(self.tree, cgroup.folder)

    def _has_tasks_running(self, cgroup: TrackedCgroup) -> bool:
        if self.job.scheduler == "htcondor":
            return files.is_populated(self.tree, cgroup.folder)
        steps = self.job.steps.values() if cgroup.step is None else [cgroup]
        return any(
            any(files.pids_beneath(self.tree.path("cpuacct", folder)))
            for step in steps
            for folder in files.task_folders(self.tree, "cpuacct", step.folder).values()
        )

    def _remember(
        self, cgroup: TrackedCgroup, counters: Counters, tasks: tuple[TaskCounters, ...], now: float
    ) -> Counters:
        """Keep a reading as the cgroup's latest. Returns it with the kills beneath it added."""
        if not self.tree.is_v2 and counters.oom_kills is not None:
            kills = counters.oom_kills + self._oom_kills_beneath(cgroup, tasks)
            # The count must not drop when a task's cgroup is removed.
            kills = max(kills, cgroup.counters.oom_kills or 0)
            if kills:
                counters = counters._replace(oom_kills=kills)
        cgroup.counters = counters.filled_from(cgroup.counters)
        cgroup.read_epoch = now
        return counters

    def _oom_kills_beneath(self, cgroup: TrackedCgroup, tasks: tuple[TaskCounters, ...]) -> int:
        """v1 counts a kill only in the task's own cgroup, and not in those above it."""
        if cgroup.step is not None:
            return sum(task.oom_kills or 0 for task in tasks)
        of_live_steps = sum(step.counters.oom_kills or 0 for step in self.job.steps.values())
        return self.job.oom_kills_of_ended_steps + of_live_steps


def _has_gone_down(before: float | None, after: float | None) -> bool:
    return before is not None and after is not None and after < before
