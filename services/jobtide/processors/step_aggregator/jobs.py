"""The runs of one job, and which of them an event belongs to.

Cgroups do not number a job's runs, and the nodes' spools can arrive in any order. Allocations are
of one run if they overlap by the nodes' clocks, or if they are seen to run at the same time.
"""

import math
from bisect import bisect_right

from msgspec import Struct, field

from jobtide.events import Finding, NodeEvent, StepStats
from jobtide.processors.step_aggregator import bounds
from jobtide.processors.step_aggregator.allocations import NodeAllocation, silence_seconds
from jobtide.processors.step_aggregator.run_states import RunTrigger
from jobtide.processors.step_aggregator.runs import JobRun

# Slurm kills what is left of an earlier run on a node that returns, well within this time.
_LEFT_OVER_SECONDS = 120


class JobRuns(Struct):
    """What is known under one job key. It has a run from its first `apply` on."""

    # In the order of their starts.
    runs: list[JobRun] = field(default_factory=list)
    # The start of the last run that was dropped to keep the bound.
    dropped_start_epoch: float | None = None

    @property
    def latest(self) -> JobRun:
        return self.runs[-1]

    def is_active(self) -> bool:
        return any(run.is_active() for run in self.runs)

    def last_seen(self) -> float:
        return max(run.last_seen for run in self.runs)

    def has_applied(self, offset: int, timestamp: float) -> bool:
        """Whether a saved state already holds this record of the log."""
        # It is asked for every event, and a loop takes half the time of `any`.
        for run in self.runs:  # noqa: SIM110
            if offset <= run.offset and timestamp <= run.last_seen:
                return True
        return False

    def apply(
        self, event: NodeEvent, offset: int, timestamp: float, stale_seconds: float
    ) -> list[Finding] | None:
        """Take in an event, and return the new findings. None if it has changed nothing."""
        run = self._run_with_allocation(event)
        if run is None:
            if self._is_outdated(event):
                return None
            run = self._place_allocation(event, timestamp)
            if not run.has_room_for([event.node]):
                return run.note_left_out(f"the node {event.node}: too many nodes") or None
            run.put_allocation(event.node, NodeAllocation.of(event, timestamp))
        elif not run.is_active() and run.allocations[event.node].is_duplicate(event):
            return None
        if not run.is_active():
            run.advance(RunTrigger.NEWS, timestamp)
        run.offset = offset
        findings = run.apply(event, timestamp, stale_seconds)
        if run is not self.runs[-1]:
            self._merge_if_one_run(run, event, timestamp)
        return findings

    def present_run(self, now: float) -> JobRun | None:
        """The run that holds the job's cores, if any may. An earlier one has to prove it."""
        if self.latest.is_active():
            return self.latest
        return next((run for run in reversed(self.runs) if run.has_live_nodes(now)), None)

    def may_run_on_lost_nodes(self) -> bool:
        """Whether a Slurm job has lost nodes, and no other node has shown that it is over."""
        run = self.latest
        if run.scheduler != "slurm" or not run.has_lost_nodes():
            return False
        return not _was_over(run, math.inf, silence_seconds(None))

    def may_continue_lost_run(self, run: JobRun, late_seconds: float) -> bool:
        """Whether `run` came from a spool, and the spool of a lost node may yet join it."""
        index = self._index_of(run)
        if index == 0 or run.has_record or run.last_seen - run.last_epoch <= late_seconds:
            return False
        earlier = self.runs[index - 1]
        return earlier.has_lost_nodes() and not _was_over(earlier, run.start_epoch, late_seconds)

    def take_step_stats(self, now: float) -> list[StepStats]:
        """The statistics that have changed."""
        if len(self.runs) == 1:
            return self.latest.stats(self.latest.steps.take_changed(), now)
        stats = []
        for run, following in zip(self.runs, [*self.runs[1:], None], strict=True):
            if run.steps.changed:
                # Readers would take a step that outlasts its run for one of the next run.
                stats += [
                    each
                    for each in run.stats(run.steps.take_changed(), now)
                    if following is None or each.epoch < following.start_epoch
                ]
        return stats

    def surplus_run(self) -> JobRun | None:
        """The run to drop if there are too many: the oldest, but first one that awaits no node."""
        if len(self.runs) <= bounds.MAX_RUNS:
            return None
        return min(self.runs[:-1], key=lambda run: run.is_active() or run.has_lost_nodes())

    def drop(self, run: JobRun) -> None:
        del self.runs[self._index_of(run)]
        self.dropped_start_epoch = max(run.start_epoch, self.dropped_start_epoch or 0)

    def _index_of(self, run: JobRun) -> int:
        return next(index for index, each in enumerate(self.runs) if each is run)

    def _run_with_allocation(self, event: NodeEvent) -> JobRun | None:
        for run in reversed(self.runs):
            allocation = run.allocations.get(event.node)
            if allocation and allocation.start_epoch == event.start_epoch:
                return run
        return None

    def _allocations_on(self, node: str) -> list[NodeAllocation]:
        return [run.allocations[node] for run in self.runs if node in run.allocations]

    def _is_outdated(self, event: NodeEvent) -> bool:
        """Whether an event of no known allocation is a copy from one that is no longer kept."""
        if any(each.start_epoch > event.start_epoch for each in self._allocations_on(event.node)):
            return True
        if self.dropped_start_epoch is None:
            return False
        slack = silence_seconds(event.interval_seconds)
        is_of_dropped_run = event.start_epoch <= self.dropped_start_epoch + slack
        return is_of_dropped_run and event.start_epoch < self.latest.start_epoch - slack

    def _place_allocation(self, event: NodeEvent, timestamp: float) -> JobRun:
        """The run of a new allocation. It is added if it is new too."""
        for allocation in self._allocations_on(event.node):
            allocation.mark_as_replaced()
        start = event.start_epoch
        index = bisect_right(self.runs, start, key=lambda run: run.start_epoch)
        before = self.runs[index - 1] if index else None
        after = self.runs[index] if index < len(self.runs) else None
        if after:
            gap = after.start_epoch - start
            is_nearer = before is None or gap < start - before.start_epoch
            if is_nearer and gap <= silence_seconds(event.interval_seconds):
                return after
        if before and not _is_followed_by(before, event, timestamp):
            return before
        # Without samples, nothing would show until the end that the two overlap.
        if after and event.interval_seconds is None and after.has_live_nodes(timestamp):
            return after
        self.runs.insert(index, JobRun.of(event))
        return self.runs[index]

    def _merge_if_one_run(self, run: JobRun, event: NodeEvent, timestamp: float) -> None:
        """Merge the next run into `run` if the event's node shows that they are one."""
        index = self._index_of(run)
        later, allocation = self.runs[index + 1], run.allocations[event.node]
        # A record cannot be taken back, and a node holds one run at a time.
        if (run.has_record and later.has_record) or event.node in later.allocations:
            return
        slack = silence_seconds(event.interval_seconds)
        overlaps = allocation.epoch > later.start_epoch
        both_run_now = allocation.live_seconds() > 0 and timestamp - later.last_seen <= slack
        if not (overlaps or both_run_now):
            return
        is_left_over = allocation.live_seconds() <= _LEFT_OVER_SECONDS or allocation.has_ended()
        if is_left_over and _was_over(run, later.start_epoch, slack, except_on=event.node):
            return
        if run.has_room_for(later.allocations):
            run.absorb(self.runs.pop(index + 1))


def _is_followed_by(run: JobRun, event: NodeEvent, timestamp: float) -> bool:
    """Whether a new allocation is of a later run: the job was requeued, or its id is reused."""
    if event.start_epoch < run.last_epoch:
        return False
    # A node that joins just after another's last sample is no requeue, which takes longer.
    slack = 0 if event.node in run.allocations else silence_seconds(event.interval_seconds)
    return not any(
        other.is_live(timestamp) or event.start_epoch < other.epoch + slack
        for other in run.allocations.values()
        if not other.has_ended()
    )


def _was_over(run: JobRun, epoch: float, slack: float, except_on: str | None = None) -> bool:
    """Whether the run had ended by then on a node that had held it from its start."""
    return any(
        each.has_ended() and each.epoch <= epoch and each.start_epoch <= run.start_epoch + slack
        for node, each in run.allocations.items()
        if node != except_on
    )
