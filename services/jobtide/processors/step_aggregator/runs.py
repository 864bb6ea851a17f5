"""One run of one job, across its nodes.

`timestamp`, `last_seen` and `now` are the broker's times.
"""

from enum import StrEnum, auto

from msgspec import Struct, field

from jobtide.events import (
    CgroupEnd,
    CgroupSample,
    CgroupStart,
    Finding,
    FindingKind,
    NodeEvent,
    StepStats,
)
from jobtide.processors.step_aggregator.allocations import NodeAllocation
from jobtide.processors.step_aggregator.steps import MergedStep, StepOnNode

# A new allocation's counters are dated this much before its first event, which is then newer.
_BEFORE_FIRST_EVENT_SECONDS = 1e-3


class RunState(StrEnum):
    """Where a run is in its life. It begins as ACTIVE.

        ACTIVE --ALL_NODES_DONE--> FINISHED
        ACTIVE --NEW_RUN--> FINISHED
        FINISHED --NOT_COMMITTED--> ACTIVE
        FINISHED --NEW_RUN--> FORGOTTEN
        FINISHED --EXPIRED--> FORGOTTEN

    Any other trigger is a bug, and raises KeyError. A Slurm job's FinishedJob is sent on the way
    to FINISHED. The run is then kept only to recognise duplicates, which would otherwise start
    the job again.
    """

    ACTIVE = auto()
    FINISHED = auto()
    FORGOTTEN = auto()


class RunTrigger(StrEnum):
    # Every allocation has ended or is lost, and no event has come for three sampling intervals.
    ALL_NODES_DONE = auto()
    # An event starts another run under the same key.
    NEW_RUN = auto()
    # The run was loaded as finished, but no commit proves that its FinishedJob was delivered.
    NOT_COMMITTED = auto()
    # Its last event is older than `nodes.forget_seconds`.
    EXPIRED = auto()


RUN_TRANSITIONS = {
    (RunState.ACTIVE, RunTrigger.ALL_NODES_DONE): RunState.FINISHED,
    (RunState.ACTIVE, RunTrigger.NEW_RUN): RunState.FINISHED,
    (RunState.FINISHED, RunTrigger.NOT_COMMITTED): RunState.ACTIVE,
    (RunState.FINISHED, RunTrigger.NEW_RUN): RunState.FORGOTTEN,
    (RunState.FINISHED, RunTrigger.EXPIRED): RunState.FORGOTTEN,
}


class JobRun(Struct):
    """One run of a job: its allocation on each node, and its steps.

    A job that is requeued, or whose id is reused, gets a new JobRun under the same key.
    """

    scheduler: str
    cluster: str
    job_id: str
    start_epoch: float
    # Only RunTable changes it.
    state: RunState = RunState.ACTIVE
    site: str | None = None
    user: str | None = None
    # The offset and timestamp of the last record applied, so that a replay applies none twice.
    offset: int = -1
    last_seen: float = 0
    # By node.
    allocations: dict[str, NodeAllocation] = field(default_factory=dict)
    # Without PrologFlags=Contain, a node's job cgroup comes and goes with each step.
    earlier_allocations: list[NodeAllocation] = field(default_factory=list)
    # By step, then by node.
    steps: dict[str, dict[str, StepOnNode]] = field(default_factory=dict)
    step_last_seen: dict[str, float] = field(default_factory=dict)
    # The broker's time at which it became FINISHED. None while it is ACTIVE.
    finished_at: float | None = None

    @classmethod
    def of(cls, event: NodeEvent) -> "JobRun":
        """An empty run of the event's job. The caller then applies the event."""
        return cls(event.scheduler, event.cluster, event.job_id, event.start_epoch)

    def has_running_nodes(self) -> bool:
        return any(allocation.is_running() for allocation in self.allocations.values())

    def silent_nodes(self, now: float) -> set[str]:
        return {node for node, allocation in self.allocations.items() if allocation.is_silent(now)}

    def is_duplicate(self, event: NodeEvent) -> bool:
        """Whether the event is no newer than what its node has already reported."""
        allocation = self.allocations.get(event.node)
        if allocation is None:
            return False
        if event.epoch > allocation.epoch or event.start_epoch > allocation.start_epoch:
            return False
        if event.step is not None or isinstance(event, CgroupStart):
            return True
        return (event.cpu_seconds or 0) <= (allocation.cpu_seconds or 0)

    def is_followed_by(self, event: NodeEvent, timestamp: float) -> bool:
        """Whether the event is of a later run: the job was requeued, or its id is reused."""
        own = self.allocations.get(event.node)
        if own and event.start_epoch <= own.start_epoch:
            return False
        allocations = self.allocations.values()
        runs_elsewhere = any(
            other.is_running() and not other.is_silent(timestamp)
            for other in allocations
            if other is not own
        )
        if runs_elsewhere:
            return False
        return event.start_epoch >= max(allocation.epoch for allocation in allocations)

    def apply(self, event: NodeEvent, timestamp: float, stale_seconds: float) -> list[Finding]:
        """Take in an event of the job or of one of its steps, and return the new findings."""
        allocation = self.allocations.get(event.node)
        if allocation and event.start_epoch < allocation.start_epoch:
            return []
        if allocation is None or event.start_epoch > allocation.start_epoch:
            allocation = self._add_allocation(event, timestamp)
        self.last_seen = timestamp
        # A duplicate does not show that its node is alive.
        if not self.is_duplicate(event):
            allocation.last_seen = timestamp
        allocation.interval_seconds = event.interval_seconds
        self.site = event.site
        self.user = event.user or self.user or None
        if self.user is None and event.uid is not None:
            self.user = str(event.uid)

        if event.step is None:
            allocation.apply(event)
        else:
            nodes = self.steps.setdefault(event.step, {})
            step = nodes.get(event.node)
            if step is None or event.created_epoch > step.created_epoch:
                step = nodes[event.node] = StepOnNode(event.created_epoch)
            step.apply(event)
            self.step_last_seen[event.step] = timestamp

        if isinstance(event, CgroupStart):
            return self._check_start(event)
        return self._check_counters(event, allocation, stale_seconds)

    def mark_lost_nodes(self, now: float, forget_seconds: float) -> list[Finding]:
        """Give up the nodes that have been silent for too long, with a finding for each."""
        findings = []
        for node, allocation in self.allocations.items():
            if allocation.mark_if_lost(now, forget_seconds):
                detail = f"{node} has been silent for {now - allocation.last_seen:.0f} s"
                findings.append(self._finding(FindingKind.NODE_LOST, detail))
        return findings

    def stats(self, step: str, now: float) -> StepStats:
        """One step's statistics across its nodes. Raises KeyError for an unknown step."""
        return MergedStep(self.steps[step], self.silent_nodes(now)).stats(
            scheduler=self.scheduler,
            cluster=self.cluster,
            job_id=self.job_id,
            step=step,
            user=self.user,
            job_start_epoch=self.start_epoch,
        )

    def _add_allocation(self, event: NodeEvent, timestamp: float) -> NodeAllocation:
        if earlier := self.allocations.get(event.node):
            self.earlier_allocations.append(earlier)
        allocation = self.allocations[event.node] = NodeAllocation(
            start_epoch=event.start_epoch,
            last_seen=timestamp,
            epoch=event.epoch - _BEFORE_FIRST_EVENT_SECONDS,
        )
        self.start_epoch = min(self.start_epoch, event.start_epoch)
        return allocation

    def _check_start(self, event: CgroupStart) -> list[Finding]:
        lacks_cpuset = self.scheduler == "slurm" and not event.step and not event.cpus
        is_first_node = len(self.allocations) == 1
        if lacks_cpuset and is_first_node:
            detail = f"no cpuset on {event.node}: is ConstrainCores=yes?"
            return [self._finding(FindingKind.UNKNOWN_CORES, detail)]
        return []

    def _check_counters(
        self, event: CgroupSample | CgroupEnd, allocation: NodeAllocation, stale_seconds: float
    ) -> list[Finding]:
        findings = []
        oom_kills = event.oom_kills or 0
        if oom_kills > allocation.oom_kills:
            allocation.oom_kills = oom_kills
            findings.append(self._finding(FindingKind.OOM_KILL, _describe_oom_kill(event)))
        if allocation.mark_if_stale(stale_seconds):
            detail = f"its cgroup on {event.node} has held no process for {stale_seconds:.0f} s"
            findings.append(self._finding(FindingKind.STALE_CGROUP, detail))
        return findings

    def _finding(self, kind: FindingKind, detail: str) -> Finding:
        return Finding(
            kind=kind,
            scheduler=self.scheduler,
            pool=self.cluster,
            job_id=self.job_id,
            detail=detail,
        )


def _describe_oom_kill(event: CgroupSample | CgroupEnd) -> str:
    detail = f"a process was killed for lack of memory on {event.node}"
    if event.step:
        detail += f" in step {event.step}"
    if event.memory_limit_bytes:
        detail += f" (limit {event.memory_limit_bytes >> 20} MiB)"
    return detail
