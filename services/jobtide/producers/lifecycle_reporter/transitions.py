"""What each type of log event does to its job's state.

The other types change nothing. A job runs on while it is disconnected or transfers files, and
waits in a grid's queue until its execute event. An executable error or a remote error is followed
by a hold or a removal, and a skipped dataflow job by a termination.
"""

from msgspec import Struct

from jobtide.events import JobStatus
from jobtide.events.lifecycle_builders import POST_SCRIPT_REASON, clean_text, job_status
from jobtide.producers.lifecycle_reporter.addresses import PARALLEL_JOB, execute_host
from jobtide.producers.lifecycle_reporter.entries import EventCode, LogEntry
from jobtide.producers.lifecycle_reporter.log_state import LoggedJob


class Transition(Struct, frozen=True):
    """What one type of log event does to its job."""

    # The new state. An exit is "failed" in place of "completed" unless its code is 0.
    state: str
    reason: str | None = None
    # Whether it interrupts a run, and so applies only to a job that was running or suspended.
    is_interruption: bool = False
    # Whether the job has left the queue.
    is_final: bool = False


TRANSITIONS: dict[int, Transition] = {
    EventCode.SUBMIT: Transition("submitted"),
    EventCode.EXECUTE: Transition("running"),
    EventCode.JOB_SUSPENDED: Transition("suspended"),
    EventCode.JOB_UNSUSPENDED: Transition("running", "resumed"),
    EventCode.JOB_HELD: Transition("held"),
    EventCode.JOB_RELEASED: Transition("idle", "released"),
    EventCode.JOB_EVICTED: Transition("idle", "evicted", is_interruption=True),
    EventCode.SHADOW_EXCEPTION: Transition("idle", "its shadow failed", is_interruption=True),
    EventCode.JOB_RECONNECT_FAILED: Transition("idle", "its node was lost", is_interruption=True),
    EventCode.JOB_ABORTED: Transition("cancelled", is_final=True),
    EventCode.JOB_TERMINATED: Transition("completed", is_final=True),
    EventCode.POST_SCRIPT_TERMINATED: Transition("completed", POST_SCRIPT_REASON, is_final=True),
    EventCode.PRESKIP: Transition("completed", "skipped by its PRE script", is_final=True),
}
# A hold or removal this soon after an eviction is taken as its cause.
_SAME_ACTION_SECONDS = 2


def apply_transition(
    job: LoggedJob, entry: LogEntry, following: list[LogEntry]
) -> JobStatus | None:
    """Move the job to the entry's state. Returns None if that is no change."""
    transition = TRANSITIONS[entry.code]
    if transition.is_interruption:
        may_be_running = job.state in (None, "running", "suspended")
        if not may_be_running or _is_caused_by_hold_or_removal(entry, following):
            return None
    state, exit_code, signal = transition.state, None, None
    if state == "completed" and entry.code != EventCode.PRESKIP:
        exit_code, signal = entry.exit_code, entry.signal
        if exit_code != 0:
            state = "failed"
    if entry.code == EventCode.EXECUTE:
        job.attempt += 1
        # A parallel job's host came in the event of its first node.
        if entry.address != PARALLEL_JOB:
            job.node = clean_text(execute_host(entry))
    elif state == job.state:
        return None
    job.state = state
    job.sequence += 1
    return job_status(
        job.parent_node or job.identity,
        "submit",
        entry.epoch,
        state=state,
        sequence=job.sequence,
        attempt=job.attempt,
        node=job.node,
        exit_code=exit_code,
        signal=signal,
        reason=transition.reason,
        backend_code=entry.hold_code,
        backend_reason=clean_text(entry.reason),
        sequence_epoch=job.sequence_epoch,
        after_cluster=job.after_cluster,
    )


def _is_caused_by_hold_or_removal(interruption: LogEntry, following: list[LogEntry]) -> bool:
    """Holding or removing a running job also logs an eviction, though the job is never idle."""
    next_change = next((each for each in following if each.code in TRANSITIONS), None)
    return (
        next_change is not None
        and next_change.code in (EventCode.JOB_HELD, EventCode.JOB_ABORTED)
        and next_change.epoch - interruption.epoch <= _SAME_ACTION_SECONDS
    )
