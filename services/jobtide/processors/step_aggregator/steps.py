"""A step's counters on each node, and its statistics across them."""

from collections.abc import Collection, Mapping

from msgspec import Struct, field

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, NodeEvent, StepStats, all_known

# Fields of TaskCounters. Their names are also keys of the stored format.
_MEMORY_COUNTERS = ("rss_bytes", "virtual_bytes")
_COUNTERS = (*_MEMORY_COUNTERS, "major_faults", "cpu_seconds")


class TaskPeak(Struct, array_like=True, gc=False):
    """The largest value of a counter, and the task that had it."""

    value: int
    task: int


class TaskCpu(Struct, array_like=True, gc=False):
    """One task's CPU time."""

    seconds: float
    task: int


class TaskSum(Struct, array_like=True, gc=False):
    """The sum of a counter, and the number of tasks that it covers."""

    total: float
    tasks: int


class StepOnNode(Struct, omit_defaults=True):
    """One step on one node.

    It is saved as it is with its run, so it and the structs in it are a stored format: only add
    fields, with defaults.
    """

    created_epoch: float
    epoch: float = 0
    has_ended: bool = False
    tasks: int = 0
    cores: int | None = None
    cpu_seconds: float | None = None
    oom_kills: int | None = None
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


class _StepPeak(Struct, frozen=True):
    """The largest value of a counter in a step, and where it was. All None if none is known."""

    value: int | None = None
    node: str | None = None
    task: int | None = None


class _StepLeastCpu(Struct, frozen=True):
    """The least CPU time of a task in a step, and where it is. All None if none is known."""

    seconds: float | None = None
    node: str | None = None
    task: int | None = None


class MergedStep:
    """One step across its nodes.

    Totals and maxima cover every node. Minima and averages leave out the silent nodes, whose
    last samples are old. Of two nodes with the same extreme, the first by name is reported.
    """

    def __init__(self, nodes: Mapping[str, StepOnNode], silent_nodes: Collection[str]) -> None:
        self._nodes = nodes
        self._silent: list[str] = []
        self._reporting: dict[str, StepOnNode] = {}
        for name, node in sorted(nodes.items()):
            if name in silent_nodes and not node.has_ended:
                self._silent.append(name)
            else:
                self._reporting[name] = node

    def stats(
        self,
        *,
        scheduler: str,
        cluster: str,
        job_id: str,
        step: str,
        user: str | None,
        job_start_epoch: float,
    ) -> StepStats:
        nodes = self._nodes.values()
        rss = self._peak("rss_bytes")
        virtual = self._peak("virtual_bytes")
        pages = self._peak("major_faults")
        least_cpu = self._least_cpu()
        return StepStats(
            scheduler=scheduler,
            cluster=cluster,
            job_id=job_id,
            step=step,
            user=user,
            job_start_epoch=job_start_epoch,
            start_epoch=min(node.created_epoch for node in nodes),
            epoch=max(node.epoch for node in nodes),
            ended=all(node.has_ended for node in nodes),
            nodes=len(nodes),
            tasks=sum(node.tasks for node in nodes),
            cores=all_known([node.cores for node in nodes]),
            cpu_seconds=all_known([node.cpu_seconds for node in nodes]),
            oom_kills=all_known([node.oom_kills for node in nodes if node.oom_kills is not None]),
            max_rss_bytes=rss.value,
            max_rss_node=rss.node,
            max_rss_task=rss.task,
            ave_rss_bytes=self._average("rss_bytes"),
            max_virtual_bytes=virtual.value,
            max_virtual_node=virtual.node,
            max_virtual_task=virtual.task,
            ave_virtual_bytes=self._average("virtual_bytes"),
            max_pages=pages.value,
            max_pages_node=pages.node,
            max_pages_task=pages.task,
            ave_pages=self._average("major_faults"),
            min_cpu_seconds=least_cpu.seconds,
            min_cpu_node=least_cpu.node,
            min_cpu_task=least_cpu.task,
            ave_cpu_seconds=self._average("cpu_seconds"),
            silent_nodes=tuple(self._silent),
        )

    def _peak(self, counter: str) -> _StepPeak:
        candidates = [
            (-peak.value, name, peak.task)
            for name, node in self._nodes.items()
            if (peak := node.peaks.get(counter))
        ]
        if not candidates:
            return _StepPeak()
        negated, name, task = min(candidates)
        return _StepPeak(-negated, name, task)

    def _least_cpu(self) -> _StepLeastCpu:
        candidates = [
            (node.least_cpu.seconds, name, node.least_cpu.task)
            for name, node in self._reporting.items()
            if node.least_cpu
        ]
        return _StepLeastCpu(*min(candidates)) if candidates else _StepLeastCpu()

    def _average(self, counter: str) -> float | None:
        sums = [node.sums[counter] for node in self._reporting.values() if counter in node.sums]
        if not sums:
            return None
        return sum(each.total for each in sums) / sum(each.tasks for each in sums)
