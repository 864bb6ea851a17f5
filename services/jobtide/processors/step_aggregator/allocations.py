"""One node's part of a job: the life of the job's cgroup there, and its latest counters.

`last_seen` and `now` are the broker's times. A name that ends in `epoch` is a time by the node's
clock, which is compared only with itself.
"""

from enum import StrEnum, auto

from msgspec import Struct

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, NodeEvent

_SILENT_SAMPLES = 3
_SILENT_SLACK_SECONDS = 2
# A watcher that sends no samples is never silent, but its CgroupEnd can get lost.
_FORGET_UNSAMPLED_SECONDS = 30 * 86400


class AllocationState(StrEnum):
    """Whether a node still holds the job. An allocation begins as RUNNING.

        RUNNING --SAMPLE--> RUNNING
        RUNNING --END--> ENDED
        RUNNING --TIMEOUT--> LOST

    Any other trigger is ignored, so a node that reports again after it was lost stays LOST.

    Silence is not a state, because a cycle that is made up after an outage asks about it for a
    time in the past. `NodeAllocation.is_silent` works it out from the time.
    """

    RUNNING = auto()
    ENDED = auto()
    LOST = auto()


class AllocationTrigger(StrEnum):
    # A CgroupSample of the job that is newer than the last one.
    SAMPLE = auto()
    # The job's CgroupEnd.
    END = auto()
    # The node has been silent for `nodes.forget_seconds`.
    TIMEOUT = auto()


ALLOCATION_TRANSITIONS = {
    (AllocationState.RUNNING, AllocationTrigger.SAMPLE): AllocationState.RUNNING,
    (AllocationState.RUNNING, AllocationTrigger.END): AllocationState.ENDED,
    (AllocationState.RUNNING, AllocationTrigger.TIMEOUT): AllocationState.LOST,
}


class Occupancy(StrEnum):
    """Whether the job's cgroup holds processes. It begins as POPULATED.

        POPULATED --NO_PROCESS--> EMPTY
        EMPTY --PROCESS--> POPULATED
        EMPTY --TIMEOUT--> STALE
        STALE --PROCESS--> POPULATED

    Any other trigger is ignored. Occupancy is separate from AllocationState because it still
    counts after the end: the time for which a cgroup was STALE is not charged to the job.
    """

    POPULATED = auto()
    EMPTY = auto()
    STALE = auto()


class OccupancyTrigger(StrEnum):
    # A sample that does not say that the cgroup is empty.
    PROCESS = auto()
    # A sample that does.
    NO_PROCESS = auto()
    # The cgroup has been empty for `nodes.stale_seconds`.
    TIMEOUT = auto()


OCCUPANCY_TRANSITIONS = {
    (Occupancy.POPULATED, OccupancyTrigger.NO_PROCESS): Occupancy.EMPTY,
    (Occupancy.EMPTY, OccupancyTrigger.PROCESS): Occupancy.POPULATED,
    (Occupancy.EMPTY, OccupancyTrigger.TIMEOUT): Occupancy.STALE,
    (Occupancy.STALE, OccupancyTrigger.PROCESS): Occupancy.POPULATED,
}


class NodeAllocation(Struct, gc=False):
    """The job's cgroup on one node, from its creation to its removal."""

    start_epoch: float
    last_seen: float
    # The time of the counters below.
    epoch: float
    state: AllocationState = AllocationState.RUNNING
    occupancy: Occupancy = Occupancy.POPULATED
    # The time of the first sample that found it empty. None while it is POPULATED.
    empty_since_epoch: float | None = None
    interval_seconds: float | None = None
    cores: int | None = None
    memory_limit_bytes: int | None = None
    gpus: int | None = None
    cpu_seconds: float | None = None
    used_cores: float | None = None
    rss_bytes: int | None = None
    max_rss_bytes: int | None = None
    oom_kills: int = 0

    def is_running(self) -> bool:
        return self.state is AllocationState.RUNNING

    def is_in_use(self) -> bool:
        """Whether the node counts towards the job's present usage."""
        return self.state is AllocationState.RUNNING and self.occupancy is not Occupancy.STALE

    def is_silent(self, now: float) -> bool:
        """Whether the node is running the job but has missed three samples."""
        if self.interval_seconds is None:
            return False
        allowed_seconds = _SILENT_SAMPLES * self.interval_seconds + _SILENT_SLACK_SECONDS
        return now - self.last_seen > allowed_seconds and self.is_running()

    def end_epoch(self) -> float:
        """When the job stopped working here. A stale cgroup outlived the job."""
        if self.occupancy is Occupancy.STALE and self.empty_since_epoch:
            return self.empty_since_epoch
        return self.epoch

    def apply(self, event: NodeEvent) -> None:
        """Take in an event of the job's own cgroup. A duplicate or older sample changes nothing."""
        if isinstance(event, CgroupStart):
            if not self.cores:
                self.cores = len(event.cpus) if event.cpus else None
            self.memory_limit_bytes = self.memory_limit_bytes or event.memory_limit_bytes
        elif isinstance(event, CgroupEnd):
            if self._advance(AllocationTrigger.END):
                self._update_counters(event)
        elif self._is_newer(event) and self._advance(AllocationTrigger.SAMPLE):
            self._update_counters(event)
            self._update_occupancy(event)

    def mark_if_lost(self, now: float, forget_seconds: float) -> bool:
        """Give up a node that has been silent for too long. True if it has just become LOST."""
        silent_seconds = now - self.last_seen
        if self.interval_seconds is None:
            is_overdue = silent_seconds > _FORGET_UNSAMPLED_SECONDS
        else:
            is_overdue = silent_seconds > forget_seconds and self.is_silent(now)
        return is_overdue and self._advance(AllocationTrigger.TIMEOUT)

    def mark_if_stale(self, stale_seconds: float) -> bool:
        """Mark a cgroup that has been empty for too long. True if it has just become STALE."""
        if not self.empty_since_epoch:
            return False
        is_overdue = self.epoch - self.empty_since_epoch >= stale_seconds
        return is_overdue and self._advance_occupancy(OccupancyTrigger.TIMEOUT)

    def _advance(self, trigger: AllocationTrigger) -> bool:
        """Follow the table. False if the present state ignores the trigger."""
        state = ALLOCATION_TRANSITIONS.get((self.state, trigger))
        if state is None:
            return False
        self.state = state
        return True

    def _advance_occupancy(self, trigger: OccupancyTrigger) -> bool:
        """Follow the table. False if the present occupancy ignores the trigger."""
        occupancy = OCCUPANCY_TRANSITIONS.get((self.occupancy, trigger))
        if occupancy is None:
            return False
        self.occupancy = occupancy
        return True

    def _is_newer(self, sample: CgroupSample) -> bool:
        if sample.cpu_seconds is None:
            return sample.epoch > self.epoch
        # A newer sample has more CPU time, even if the node's clock was set back meanwhile.
        return (sample.cpu_seconds, sample.epoch) > (self.cpu_seconds or 0, self.epoch)

    def _update_counters(self, event: CgroupSample | CgroupEnd) -> None:
        elapsed = event.epoch - self.epoch
        if event.cpu_seconds is not None and self.cpu_seconds is not None and elapsed > 0:
            self.used_cores = max(event.cpu_seconds - self.cpu_seconds, 0) / elapsed
        else:
            self.used_cores = None
        self.epoch = event.epoch
        self.cpu_seconds = event.cpu_seconds
        self.rss_bytes = event.rss_bytes
        if event.rss_bytes is not None:
            self.max_rss_bytes = max(event.rss_bytes, self.max_rss_bytes or 0)
        self.cores = event.cores or self.cores
        self.memory_limit_bytes = event.memory_limit_bytes or self.memory_limit_bytes
        if event.gpu_count is not None:
            self.gpus = event.gpu_count

    def _update_occupancy(self, sample: CgroupSample) -> None:
        if sample.populated is False:
            self._advance_occupancy(OccupancyTrigger.NO_PROCESS)
            self.empty_since_epoch = self.empty_since_epoch or sample.epoch
        elif self._advance_occupancy(OccupancyTrigger.PROCESS):
            self.empty_since_epoch = None
