"""The two state machines of a node's allocation."""

from enum import StrEnum, auto


class AllocationState(StrEnum):
    """Whether a node still holds the job. An allocation begins as RUNNING.

        RUNNING --SAMPLE--> RUNNING
        RUNNING --END--> ENDED
        RUNNING --TIMEOUT--> LOST
        LOST --RETURN--> RUNNING
        LOST --END--> ENDED
        ENDED --LATER_COUNTERS--> RUNNING

    Any other trigger is ignored. A LOST node may still hold the job, but the run's record no
    longer waits for it.

    Silence is not a state, because a cycle that is made up after an outage asks about it for a
    time in the past. `NodeAllocation.is_silent` works it out from the time.
    """

    RUNNING = auto()
    ENDED = auto()
    LOST = auto()


class AllocationTrigger(StrEnum):
    # A CgroupSample of the job that is newer than the last one.
    SAMPLE = auto()
    # The job's CgroupEnd, or the start of the node's next allocation.
    END = auto()
    # The node has been silent for `nodes.forget_seconds`.
    TIMEOUT = auto()
    # Any event that is not a duplicate.
    RETURN = auto()
    # Counters show that the cgroup outlived its end. Release 0.1 saved a lost node as ended.
    LATER_COUNTERS = auto()


ALLOCATION_TRANSITIONS = {
    (AllocationState.RUNNING, AllocationTrigger.SAMPLE): AllocationState.RUNNING,
    (AllocationState.RUNNING, AllocationTrigger.END): AllocationState.ENDED,
    (AllocationState.RUNNING, AllocationTrigger.TIMEOUT): AllocationState.LOST,
    (AllocationState.LOST, AllocationTrigger.RETURN): AllocationState.RUNNING,
    (AllocationState.LOST, AllocationTrigger.END): AllocationState.ENDED,
    (AllocationState.ENDED, AllocationTrigger.LATER_COUNTERS): AllocationState.RUNNING,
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
