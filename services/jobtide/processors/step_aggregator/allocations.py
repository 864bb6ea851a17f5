"""One node's part of a job: the life of the job's cgroup there, and its latest counters.

`last_seen` and `now` are the broker's times. A name that ends in `epoch` is a time by the node's
clock, which is compared only with itself.
"""

from msgspec import Struct

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, NodeEvent
from jobtide.processors.step_aggregator.allocation_states import (
    ALLOCATION_TRANSITIONS,
    OCCUPANCY_TRANSITIONS,
    AllocationState,
    AllocationTrigger,
    Occupancy,
    OccupancyTrigger,
)
from jobtide.processors.step_aggregator.pace import MIN_ELAPSED_SECONDS, Pace

_SILENT_SAMPLES = 3
_SILENT_SLACK_SECONDS = 2
# A watcher that sends no samples is never silent, but its CgroupEnd can get lost.
_FORGET_UNSAMPLED_SECONDS = 30 * 86400
_DEFAULT_INTERVAL_SECONDS = 10
# A new allocation's counters are dated this much before its first event, which is then newer.
_BEFORE_FIRST_EVENT_SECONDS = 1e-3


def silence_seconds(interval_seconds: float | None) -> float:
    """The time after which a node has missed three samples."""
    if interval_seconds is None:
        interval_seconds = _DEFAULT_INTERVAL_SECONDS
    return _SILENT_SAMPLES * interval_seconds + _SILENT_SLACK_SECONDS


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
    pace: Pace | None = None

    @classmethod
    def of(cls, event: NodeEvent, timestamp: float) -> "NodeAllocation":
        """An allocation without counters. The caller then applies the event."""
        delay = round(timestamp - event.epoch, 3)
        return cls(
            start_epoch=event.start_epoch,
            last_seen=timestamp,
            epoch=max(event.epoch - _BEFORE_FIRST_EVENT_SECONDS, 0),
            pace=Pace(delay, delay),
        )

    def is_running(self) -> bool:
        return self.state is AllocationState.RUNNING

    def is_lost(self) -> bool:
        return self.state is AllocationState.LOST

    def has_ended(self) -> bool:
        return self.state is AllocationState.ENDED

    def is_in_use(self) -> bool:
        """Whether the node counts towards the job's present usage. A lost one does."""
        return self.state is not AllocationState.ENDED and self.occupancy is not Occupancy.STALE

    def known_until(self) -> float:
        """The broker's time up to which the node has reported. It lags while a spool drains."""
        if self.pace is None:
            return self.last_seen
        # A job that began during an outage has no usual delay yet, so the node's clock is trusted.
        if self.pace.live_seconds == 0:
            return self.last_seen - (self.pace.delay - min(self.pace.usual_delay, 0))
        return self.last_seen - (self.pace.delay - self.pace.usual_delay)

    def is_silent(self, now: float) -> bool:
        """Whether the node may hold the job, and its last three samples have not come."""
        if self.state is not AllocationState.RUNNING:
            return self.state is AllocationState.LOST
        if self.interval_seconds is None:
            return False
        return now - self.known_until() > silence_seconds(self.interval_seconds)

    def is_live(self, now: float) -> bool:
        """Whether the node runs the job now. One that delivers its spool may have done so only."""
        is_catching_up = self.pace is not None and self.pace.live_seconds == 0
        return self.is_running() and not is_catching_up and not self.is_silent(now)

    def live_seconds(self) -> float:
        """For how long its events have come as they happened."""
        return (self.pace.live_seconds or 0) if self.pace else 0

    def end_epoch(self) -> float:
        """When the job stopped working here. A stale cgroup outlived the job."""
        if self.occupancy is Occupancy.STALE and self.empty_since_epoch:
            return self.empty_since_epoch
        return self.epoch

    def core_seconds(self) -> float | None:
        if self.cores is None:
            return None
        return self.cores * max(self.end_epoch() - self.start_epoch, 0)

    def is_duplicate(self, event: NodeEvent) -> bool:
        """Whether an event of this allocation is no newer than what the node has reported."""
        if event.epoch > self.epoch:
            return False
        # After a reboot, the ends repeat the time and the counters of the last sample.
        if isinstance(event, CgroupEnd) and not self.has_ended():
            is_from_last_sample = event.epoch > self.epoch - (self.interval_seconds or 0)
            return event.step is not None and not is_from_last_sample
        if event.step is not None or isinstance(event, CgroupStart):
            return True
        return (event.cpu_seconds or 0) <= (self.cpu_seconds or 0)

    def note_report(self, timestamp: float) -> None:
        """Called for each event that is not a duplicate, of the job or of a step."""
        self.last_seen = timestamp
        if self.state is AllocationState.LOST:
            self._advance(AllocationTrigger.RETURN)

    def apply(self, event: NodeEvent, timestamp: float) -> None:
        """Take in an event of the job's own cgroup. A duplicate or older sample changes nothing."""
        if isinstance(event, CgroupStart):
            if not self.cores:
                self.cores = len(event.cpus) if event.cpus else None
            self.memory_limit_bytes = self.memory_limit_bytes or event.memory_limit_bytes
            return
        if self._outlives_end(event):
            self._advance(AllocationTrigger.LATER_COUNTERS)
        if isinstance(event, CgroupEnd):
            if self._advance(AllocationTrigger.END) and not self._is_behind_last_sample(event):
                self._update_counters(event, timestamp)
        elif self._is_newer(event) and self._advance(AllocationTrigger.SAMPLE):
            self._update_counters(event, timestamp)
            self._update_occupancy(event)

    def mark_as_replaced(self) -> None:
        """End it with its last counters: the node has made another cgroup for the job."""
        self._advance(AllocationTrigger.END)

    def mark_if_lost(self, now: float, forget_seconds: float) -> bool:
        """Stop waiting for a node that is silent for too long. True if it has just become LOST."""
        silent_seconds = now - self.last_seen
        if silent_seconds <= forget_seconds:
            return False
        allowed_seconds: float = _FORGET_UNSAMPLED_SECONDS
        if self.interval_seconds is not None:
            allowed_seconds = min(allowed_seconds, silence_seconds(self.interval_seconds))
        return silent_seconds > allowed_seconds and self._advance(AllocationTrigger.TIMEOUT)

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

    def _is_newer(self, sample: CgroupSample | CgroupEnd) -> bool:
        if sample.cpu_seconds is None:
            return sample.epoch > self.epoch
        # A newer sample has more CPU time, even if the node's clock was set back meanwhile.
        return (sample.cpu_seconds, sample.epoch) > (self.cpu_seconds or 0, self.epoch)

    def _outlives_end(self, event: CgroupSample | CgroupEnd) -> bool:
        """Whether the event disproves the end. A sample from about that time does not."""
        if not (self.has_ended() and self._is_newer(event)):
            return False
        is_much_later = event.epoch > self.epoch + silence_seconds(self.interval_seconds)
        return is_much_later or isinstance(event, CgroupEnd)

    def _is_behind_last_sample(self, end: CgroupEnd) -> bool:
        """A node that lost power ends its jobs with the last counters that reached its disk."""
        return end.cpu_seconds is not None and end.cpu_seconds < (self.cpu_seconds or 0)

    def _update_counters(self, event: CgroupSample | CgroupEnd, timestamp: float) -> None:
        elapsed = event.epoch - self.epoch
        delay = round(timestamp - event.epoch, 3)
        self.pace = self.pace or Pace(delay, delay)
        self.pace.update(delay, elapsed)
        has_window = elapsed >= MIN_ELAPSED_SECONDS
        if event.cpu_seconds is not None and self.cpu_seconds is not None and has_window:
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
