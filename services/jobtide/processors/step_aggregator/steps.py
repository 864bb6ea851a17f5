"""A step's counters on one node."""

from msgspec import Struct, field

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, NodeEvent
from jobtide.processors.step_aggregator.stored_types import (
    Cores,
    Count,
    Epoch,
    NodeAmount,
    PositiveCount,
    Seconds,
    TotalBytes,
)

# Fields of TaskCounters. Their names are also keys of the stored format.
_MEMORY_COUNTERS = ("rss_bytes", "virtual_bytes")
_COUNTERS = (*_MEMORY_COUNTERS, "major_faults", "cpu_seconds")


class TaskPeak(Struct, array_like=True, gc=False):
    """The largest value of a counter, and the task that had it."""

    value: TotalBytes
    task: Count


class TaskCpu(Struct, array_like=True, gc=False):
    """One task's CPU time."""

    seconds: Seconds
    task: Count


class TaskSum(Struct, array_like=True, gc=False):
    """The sum of a counter, and the number of tasks that it covers."""

    total: NodeAmount
    tasks: PositiveCount


class StepOnNode(Struct, omit_defaults=True):
    """One step on one node.

    It is saved as it is with its run, so it and the structs in it are a stored format: only add
    fields, with defaults.
    """

    created_epoch: Epoch
    epoch: Epoch = 0
    has_ended: bool = False
    tasks: Count = 0
    cores: Cores | None = None
    cpu_seconds: Seconds | None = None
    oom_kills: Count | None = None
    # By counter, over all samples.
    peaks: dict[str, TaskPeak] = field(default_factory=dict, name="largest")
    # By counter, in the latest sample.
    sums: dict[str, TaskSum] = field(default_factory=dict)
    least_cpu: TaskCpu | None = None

    def apply(self, event: NodeEvent) -> None:
        """Take in an event of the step. One that comes late can only raise a peak."""
        if isinstance(event, CgroupStart):
            if event.cpus:
                self.cores = len(event.cpus)
            self.epoch = self.epoch or event.epoch
            return
        is_end = isinstance(event, CgroupEnd)
        is_latest = is_end or (event.epoch >= self.epoch and not self.has_ended)
        if event.tasks:
            self._apply_tasks(event, is_end, is_latest)
        if not is_latest:
            return
        self.epoch = event.epoch
        self.has_ended = is_end
        self.tasks = max(self.tasks, len(event.tasks))
        self.cores = event.cores or self.cores
        if event.cpu_seconds is not None:
            self.cpu_seconds = event.cpu_seconds
        if event.oom_kills is not None:
            self.oom_kills = event.oom_kills

    def _apply_tasks(self, event: CgroupSample | CgroupEnd, is_end: bool, is_latest: bool) -> None:
        for counter in _COUNTERS:
            values, ranks = [], []
            for task in event.tasks:
                if (value := getattr(task, counter)) is not None:
                    values.append(value)
                    ranks.append(task.task)
            if not values:
                continue
            if counter != "cpu_seconds":
                largest, peak = max(values), self.peaks.get(counter)
                if largest > (peak.value if peak else -1):
                    self.peaks[counter] = TaskPeak(largest, ranks[values.index(largest)])
            elif is_latest:
                seconds, rank = min(zip(values, ranks, strict=True))
                self.least_cpu = TaskCpu(seconds, rank)
            # A task that has exited holds no memory, so the last sample says more than the end.
            keeps_last_sample = is_end and counter in _MEMORY_COUNTERS and counter in self.sums
            if is_latest and not keeps_last_sample:
                self.sums[counter] = TaskSum(sum(values), len(values))
