"""The rules that turn a job event log's entries into lifecycle events. They do no I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct, field

from jobtide.events import Event, JobStatus
from jobtide.events.lifecycle_builders import (
    JobIdentity,
    clean_text,
    condor_identity,
    job_description,
    job_meta,
    job_status,
    task_meta,
    whole_number,
)
from jobtide.producers.lifecycle_reporter.addresses import execute_host, host_of
from jobtide.producers.lifecycle_reporter.entries import EventCode, LogEntry
from jobtide.runtime.settings import Lifecycle

Value = TypeVar("Value")


class _Transition(Struct, frozen=True):
    """What one type of log event does to its job."""

    # The new state. "completed" becomes "failed" unless the exit code is 0.
    state: str
    reason: str | None = None
    # Whether the entry's body gives HTCondor's own reason.
    has_backend_reason: bool = False
    # Whether it interrupts a run, and so applies only to a job that was running or suspended.
    is_interruption: bool = False
    # Whether the job has left the queue.
    is_final: bool = False


_TRANSITIONS: dict[int, _Transition] = {
    EventCode.SUBMIT: _Transition("submitted"),
    EventCode.EXECUTE: _Transition("running"),
    EventCode.JOB_SUSPENDED: _Transition("suspended"),
    EventCode.JOB_UNSUSPENDED: _Transition("running", "resumed"),
    EventCode.JOB_HELD: _Transition("held", has_backend_reason=True),
    EventCode.JOB_RELEASED: _Transition("idle", "released", has_backend_reason=True),
    EventCode.JOB_EVICTED: _Transition("idle", "evicted", is_interruption=True),
    EventCode.SHADOW_EXCEPTION: _Transition(
        "idle", "its shadow failed", has_backend_reason=True, is_interruption=True
    ),
    EventCode.JOB_RECONNECT_FAILED: _Transition(
        "idle", "its node was lost", has_backend_reason=True, is_interruption=True
    ),
    EventCode.JOB_ABORTED: _Transition("cancelled", has_backend_reason=True, is_final=True),
    EventCode.JOB_TERMINATED: _Transition("completed", is_final=True),
    EventCode.POST_SCRIPT_TERMINATED: _Transition("completed", "by its POST script", is_final=True),
}
_SCHEDULER_UNIVERSE = 7
# A hold or removal this soon after an eviction is taken as its cause.
_SAME_ACTION_SECONDS = 2
_LOOKAHEAD_ENTRIES = 8
_MAX_RECENT = 2000


class LoggedJob(Struct, omit_defaults=True):
    """What a log has said about one job so far. A stored format: only add fields, with defaults."""

    identity: JobIdentity = field(name="who")
    # DAGMan's own job describes its task, but is not one of the task's jobs.
    is_dagman: bool = field(default=False, name="is_manager")
    state: str | None = None
    sequence: int = 0
    attempt: int = 0
    node: str | None = None


class LogState(Struct):
    """The interpreter's state for one log. A stored format: only add fields, with defaults."""

    # Jobs by CLUSTER.PROC.
    queued_jobs: dict[str, LoggedJob] = field(default_factory=dict, name="jobs")
    # The jobs that ended most recently are kept, because a POST script's result comes later.
    ended_jobs: dict[str, LoggedJob] = field(default_factory=dict, name="ended")
    # The most recent tasks whose TaskMeta was sent. The dict serves as an ordered set.
    described_tasks: dict[str, bool] = field(default_factory=dict, name="tasks")
    submit_host: str | None = None


class LogInterpreter:
    """Turns one log's entries into TaskMeta, JobMeta and JobStatus events.

    It updates the LogState that it is given, which the caller saves. `_TRANSITIONS` lists the
    changes of state.
    """

    def __init__(
        self,
        state: LogState,
        settings: Lifecycle,
        local_host: str,
        is_dagman_log: bool,
        dagman_cluster_at: Callable[[float], int | None],
    ) -> None:
        """`dagman_cluster_at` gives the DAGMan job that submitted a node at a Unix time."""
        self._state = state
        self._settings = settings
        self._local_host = local_host
        self._is_dagman_log = is_dagman_log
        self._dagman_cluster_at = dagman_cluster_at

    def events(self, entries: Sequence[LogEntry], lookahead: Sequence[LogEntry]) -> Iterator[Event]:
        """The events of `entries`, in the log's order. `lookahead` is only read for context."""
        # Each job's entries, with the next one last.
        stacks: defaultdict[tuple[int, int], list[LogEntry]] = defaultdict(list)
        for entry in reversed([*entries, *lookahead]):
            stacks[entry.cluster, entry.proc].append(entry)
        for entry in entries:
            stack = stacks[entry.cluster, entry.proc]
            stack.pop()
            names_a_job = entry.cluster > 0 and entry.proc >= 0
            if names_a_job and entry.code in _TRANSITIONS:
                yield from self._events_of(entry, stack[-_LOOKAHEAD_ENTRIES:][::-1])

    def _events_of(self, entry: LogEntry, following: list[LogEntry]) -> Iterator[Event]:
        """The events of one entry. `following` are the same job's next entries."""
        state, key = self._state, f"{entry.cluster}.{entry.proc}"
        job = state.queued_jobs.get(key) or state.ended_jobs.get(key)
        if job is None or entry.code == EventCode.SUBMIT:
            ad = {}
            if following and following[0].code == EventCode.JOB_AD_INFORMATION:
                ad = following[0].ad
            job = state.queued_jobs[key] = self._new_job(entry, ad)
            yield from self._descriptions(job, entry, ad)
        if _TRANSITIONS[entry.code].is_final:
            state.queued_jobs.pop(key, None)
            _keep_recent(state.ended_jobs, key, job)
        if not job.is_dagman and (status := _apply_transition(job, entry, following)):
            yield status

    def _new_job(self, entry: LogEntry, ad: dict[str, object]) -> LoggedJob:
        if entry.code == EventCode.SUBMIT:
            self._state.submit_host = host_of(entry.address)
        if node := entry.dag_node:
            ad = {"dagnodename": node, "dagmanjobid": self._dagman_cluster_at(entry.epoch)} | ad
        is_dagman = self._is_dagman_log or _is_dagman_ad(ad)
        if is_dagman:
            # A DAG within a DAG is a task of its own.
            ad = ad | {"dagmanjobid": None}
        schedd = self._settings.schedd or self._state.submit_host or self._local_host
        identity = condor_identity(schedd, entry.cluster, entry.proc, ad, self._settings)
        return LoggedJob(identity, is_dagman)

    def _descriptions(
        self, job: LoggedJob, entry: LogEntry, ad: dict[str, object]
    ) -> Iterator[Event]:
        """A new job's JobMeta, after the TaskMeta if its task is new too."""
        identity, description = job.identity, job_description(ad, options={})
        if identity.task_id not in self._state.described_tasks:
            task_is_cluster = identity.task_id.endswith(f"#{entry.cluster}") and not job.is_dagman
            yield task_meta(
                identity,
                "submit",
                entry.epoch,
                description,
                self._settings,
                jobs=whole_number(ad.get("totalsubmitprocs")) if task_is_cluster else None,
                submit_host=self._state.submit_host,
                default_tool="DAGMan" if job.is_dagman else None,
            )
        _keep_recent(self._state.described_tasks, identity.task_id, True)
        if not job.is_dagman:
            yield job_meta(identity, "submit", entry.epoch, description)


def _apply_transition(
    job: LoggedJob, entry: LogEntry, following: list[LogEntry]
) -> JobStatus | None:
    """Move the job to the entry's state. Returns None if that is no change."""
    transition = _TRANSITIONS[entry.code]
    if transition.is_interruption:
        may_be_running = job.state in (None, "running", "suspended")
        if not may_be_running or _is_caused_by_hold_or_removal(entry, following):
            return None
    state, exit_code, signal = transition.state, None, None
    if state == "completed":
        exit_code, signal = entry.exit_code, entry.signal
        if exit_code != 0:
            state = "failed"
    if entry.code == EventCode.EXECUTE:
        job.attempt += 1
        job.node = execute_host(entry)
    elif state == job.state:
        return None
    job.state = state
    job.sequence += 1
    return job_status(
        job.identity,
        "submit",
        entry.epoch,
        state=state,
        sequence=job.sequence,
        attempt=job.attempt,
        node=job.node,
        exit_code=exit_code,
        signal=signal,
        reason=transition.reason,
        backend_code=entry.hold_code if transition.has_backend_reason else None,
        backend_reason=clean_text(entry.reason) if transition.has_backend_reason else None,
    )


def _is_caused_by_hold_or_removal(interruption: LogEntry, following: list[LogEntry]) -> bool:
    """Holding or removing a running job also logs an eviction, though the job is never idle."""
    next_change = next((each for each in following if each.code in _TRANSITIONS), None)
    return (
        next_change is not None
        and next_change.code in (EventCode.JOB_HELD, EventCode.JOB_ABORTED)
        and next_change.epoch - interruption.epoch <= _SAME_ACTION_SECONDS
    )


def _is_dagman_ad(ad: dict[str, object]) -> bool:
    if command := clean_text(ad.get("cmd")):
        return command.endswith("condor_dagman")
    return ad.get("jobuniverse") == _SCHEDULER_UNIVERSE


def _keep_recent(recent: dict[str, Value], key: str, value: Value) -> None:
    """Store the item as the newest, and drop the oldest if there are too many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MAX_RECENT:
        del recent[next(iter(recent))]
