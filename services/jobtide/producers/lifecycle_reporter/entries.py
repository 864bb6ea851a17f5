"""One event of a job event log, whichever format it was written in."""

from collections.abc import Iterable, Iterator
from enum import IntEnum

from msgspec import Struct, field, structs

# Several daemons write to one log, so its times can be a little out of order.
_OUT_OF_ORDER_SECONDS = 60


class EventCode(IntEnum):
    """The event numbers that jobtide reads, named as in HTCondor's `JobEventType`."""

    SUBMIT = 0
    EXECUTE = 1
    JOB_EVICTED = 4
    JOB_TERMINATED = 5
    SHADOW_EXCEPTION = 7
    JOB_ABORTED = 9
    JOB_SUSPENDED = 10
    JOB_UNSUSPENDED = 11
    JOB_HELD = 12
    JOB_RELEASED = 13
    NODE_EXECUTE = 14
    NODE_TERMINATED = 15
    POST_SCRIPT_TERMINATED = 16
    JOB_RECONNECT_FAILED = 24
    JOB_AD_INFORMATION = 28
    PRESKIP = 34
    CLUSTER_SUBMIT = 35
    CLUSTER_REMOVE = 36
    FACTORY_PAUSED = 37
    FACTORY_RESUMED = 38


# The events that give HTCondor's own reason, each with the attribute that holds it.
REASON_ATTRIBUTES: dict[int, str] = {
    EventCode.SHADOW_EXCEPTION: "message",
    EventCode.JOB_ABORTED: "reason",
    EventCode.JOB_HELD: "holdreason",
    EventCode.JOB_RELEASED: "reason",
    EventCode.JOB_RECONNECT_FAILED: "reason",
}


class LogEntry(Struct, frozen=True, kw_only=True):
    """One event of a job event log. What its type of event lacks is None."""

    # An EventCode, or the number of an event that jobtide ignores.
    code: int
    # An id is -1 where the event has none: a factory's proc, or a node that was never submitted.
    cluster: int
    proc: int
    # In a parallel job, the number of the node.
    subproc: int
    epoch: float
    # The other meaning of a local time in the hour that repeats when daylight saving time ends.
    later_epoch: float
    # Where the job was submitted or runs, as HTCondor wrote it.
    address: str | None = None
    slot_name: str | None = None
    dag_node: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    reason: str | None = None
    hold_code: int | None = None
    # How many jobs a removed factory had made.
    materialized_jobs: int | None = None
    # The attributes of a job ad information event, with names in lower case.
    ad: dict[str, object] = field(default_factory=dict)


def with_resolved_times(entries: Iterable[LogEntry], previous_epoch: float) -> Iterator[LogEntry]:
    """Give each ambiguous local time its first meaning, unless the log is already past that."""
    for entry in entries:
        is_past = entry.epoch < previous_epoch - _OUT_OF_ORDER_SECONDS
        previous_epoch = entry.later_epoch if is_past else entry.epoch
        yield (
            entry if entry.epoch == previous_epoch else structs.replace(entry, epoch=previous_epoch)
        )
