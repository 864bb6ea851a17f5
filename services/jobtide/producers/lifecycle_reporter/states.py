"""The rules that turn a job event log's entries into lifecycle events. They do no I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from jobtide.events import Event
from jobtide.events.lifecycle_builders import (
    JobIdentity,
    clean_text,
    condor_identity,
    job_description,
    job_meta,
    task_meta,
    task_state,
    whole_number,
)
from jobtide.producers.lifecycle_reporter.addresses import execute_host, host_of
from jobtide.producers.lifecycle_reporter.entries import EventCode, LogEntry, with_resolved_times
from jobtide.producers.lifecycle_reporter.log_state import Factory, LoggedJob, LogState, keep_recent
from jobtide.producers.lifecycle_reporter.transitions import TRANSITIONS, apply_transition
from jobtide.runtime.settings import Lifecycle

_FACTORY_STATES: dict[int, str] = {
    EventCode.FACTORY_PAUSED: "paused",
    EventCode.FACTORY_RESUMED: "open",
    EventCode.CLUSTER_REMOVE: "closed",
}
_SCHEDULER_UNIVERSE = 7
_LOOKAHEAD_ENTRIES = 8


class LogInterpreter:
    """Turns one log's entries into TaskMeta, JobMeta and JobStatus events.

    It updates the LogState that it is given, which the caller saves. `TRANSITIONS` lists the
    changes of state.
    """

    def __init__(
        self,
        state: LogState,
        settings: Lifecycle,
        local_host: str,
        is_dagman_log: bool,
        manager_of: Callable[[LogEntry], LogEntry | None],
    ) -> None:
        """`manager_of` gives the submit event of the DAGMan job that wrote a node's entry."""
        self._state = state
        self._settings = settings
        self._local_host = local_host
        self._is_dagman_log = is_dagman_log
        self._manager_of = manager_of

    def events(self, entries: Sequence[LogEntry], lookahead: Sequence[LogEntry]) -> Iterator[Event]:
        """The events of `entries`, in the log's order. `lookahead` is only read for context."""
        resolved = list(with_resolved_times([*entries, *lookahead], self._state.last_epoch))
        # Each job's entries, with the next one last.
        stacks: defaultdict[tuple[int, int], list[LogEntry]] = defaultdict(list)
        for entry in reversed(resolved):
            stacks[entry.cluster, entry.proc].append(entry)
        for entry in resolved[: len(entries)]:
            self._state.last_epoch = entry.epoch
            stack = stacks[entry.cluster, entry.proc]
            stack.pop()
            if entry.code == EventCode.CLUSTER_SUBMIT:
                self._state.factories[str(entry.cluster)] = Factory()
            elif entry.code in _FACTORY_STATES:
                yield from self._factory_events(entry, _FACTORY_STATES[entry.code])
            elif entry.code == EventCode.NODE_EXECUTE:
                yield from self._first_node_events(entry, stack[-1].ad if stack else {})
            elif entry.code in TRANSITIONS and entry.cluster <= 0:
                yield from self._jobless_node_events(entry)
            elif entry.code in TRANSITIONS and entry.proc >= 0:
                yield from self._job_events(entry, stack[-_LOOKAHEAD_ENTRIES:][::-1])

    def _job_events(self, entry: LogEntry, following: list[LogEntry]) -> Iterator[Event]:
        """The events of one entry. `following` are the same job's next entries."""
        state, key = self._state, f"{entry.cluster}.{entry.proc}"
        job = state.queued_jobs.get(key) or state.ended_jobs.get(key)
        # Only a job ad information event has one.
        ad = following[0].ad if following else {}
        if job is None or entry.code == EventCode.SUBMIT:
            job = state.queued_jobs[key] = self._new_job(entry, ad)
            yield from self._descriptions(job, entry, ad)
            yield from self._open_factory(entry, job.identity)
        if TRANSITIONS[entry.code].is_final:
            state.queued_jobs.pop(key, None)
            keep_recent(state.ended_jobs, key, job)
        yield from _change_of_state(job, entry, following)
        if entry.code == EventCode.POST_SCRIPT_TERMINATED:
            # It is logged for proc 0, and is the verdict on all of the node's jobs.
            prefix = f"{entry.cluster}."
            for other_key, other in state.ended_jobs.items():
                if other_key.startswith(prefix) and other is not job:
                    yield from _change_of_state(other, entry, [])

    def _jobless_node_events(self, entry: LogEntry) -> Iterator[Event]:
        """The events of a DAG node that is a NOOP, was skipped or could not be submitted."""
        state = self._state
        # A NOOP node's termination has only this number, and the other entries have the name.
        numbered_key = f"noop {entry.subproc}"
        job = state.queued_jobs.pop(numbered_key, None)
        if entry.dag_node and (manager := self._manager_of(entry)):
            schedd = (
                self._settings.schedd or clean_text(host_of(manager.address)) or self._local_host
            )
            ad = {"dagnodename": entry.dag_node, "dagmanjobid": manager.cluster}
            identity = condor_identity(schedd, 0, 0, ad, self._settings)
            identity.job_id = f"{identity.task_id}#{identity.job}"
            job = state.ended_jobs.get(identity.job_id)
            if job is None:
                job = LoggedJob(identity, sequence_epoch=entry.epoch)
                yield from self._descriptions(job, entry, ad={})
            after_cluster = state.last_clusters.get(identity.task_id, manager.cluster)
            if after_cluster != job.after_cluster:
                # A real try may lie between, so even the same state is news.
                job.after_cluster, job.state = after_cluster, None
        if job is None:
            return
        if TRANSITIONS[entry.code].is_final:
            keep_recent(state.ended_jobs, job.identity.job_id, job)
        else:
            state.queued_jobs[numbered_key] = job
        yield from _change_of_state(job, entry, [])

    def _first_node_events(self, entry: LogEntry, ad: dict[str, object]) -> Iterator[Event]:
        """A parallel job shows here, since it may end before it has an execute event of its own."""
        job = self._state.queued_jobs.get(f"{entry.cluster}.{entry.proc}")
        if job and entry.subproc == 0:
            job.node = clean_text(execute_host(entry))
            yield from _total_of_parallel_job(job.identity, entry, ad)

    def _open_factory(self, entry: LogEntry, identity: JobIdentity) -> Iterator[Event]:
        """Announce the factory that made this job, if it is its first."""
        factory = self._state.factories.get(str(entry.cluster))
        if factory and factory.identity is None:
            factory.identity = identity
            yield from self._factory_events(entry, "open")

    def _factory_events(self, entry: LogEntry, new_state: str) -> Iterator[Event]:
        factory = self._state.factories.get(str(entry.cluster))
        if new_state == "closed":
            self._state.factories.pop(str(entry.cluster), None)
        if factory and factory.identity:
            factory.sequence += 1
            is_whole_task = factory.identity.task_id.endswith(f"#{entry.cluster}")
            yield task_state(
                factory.identity,
                entry.epoch,
                cluster=entry.cluster,
                state=new_state,
                sequence=factory.sequence,
                jobs=entry.materialized_jobs if is_whole_task else None,
            )

    def _new_job(self, entry: LogEntry, ad: dict[str, object]) -> LoggedJob:
        if entry.code == EventCode.SUBMIT:
            self._state.submit_host = clean_text(host_of(entry.address))
        manager = self._manager_of(entry) if entry.dag_node else None
        if entry.dag_node:
            ad = {"dagnodename": entry.dag_node, "dagmanjobid": manager and manager.cluster} | ad
        schedd = self._settings.schedd or self._state.submit_host or self._local_host
        identity = condor_identity(schedd, entry.cluster, entry.proc, ad, self._settings)
        if manager and entry.code == EventCode.SUBMIT:
            keep_recent(self._state.last_clusters, identity.task_id, entry.cluster)
        job = LoggedJob(identity, sequence_epoch=entry.epoch)
        if self._is_dagman_log or _is_dagman_ad(ad):
            # A DAG within a DAG is a task of its own.
            own_ad = ad | {"dagmanjobid": None}
            job.is_dagman = True
            job.identity = condor_identity(
                schedd, entry.cluster, entry.proc, own_ad, self._settings
            )
            if job.identity != identity:
                job.parent_node = identity
        return job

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
        keep_recent(self._state.described_tasks, identity.task_id, True)
        if job.parent_node or not job.is_dagman:
            yield job_meta(job.parent_node or identity, "submit", entry.epoch, description)


def _change_of_state(job: LoggedJob, entry: LogEntry, following: list[LogEntry]) -> Iterator[Event]:
    """A job's new status. That of a DAG's manager is the state of its task."""
    status = apply_transition(job, entry, following)
    if status is None:
        return
    if job.parent_node or not job.is_dagman:
        yield status
    # A DAG from an older state file was never announced as running, so its success is no news.
    is_unannounced = job.sequence_epoch is None and job.sequence == 1
    if job.is_dagman and not (is_unannounced and status.state == "completed"):
        yield task_state(
            job.identity,
            entry.epoch,
            cluster=entry.cluster,
            state=status.state,
            sequence=status.sequence,
        )


def _total_of_parallel_job(
    identity: JobIdentity, entry: LogEntry, ad: dict[str, object]
) -> Iterator[Event]:
    """Its procs are groups of nodes, and only the first has events: correct the declared total."""
    is_whole_task = identity.task_id.endswith(f"#{entry.cluster}")
    if is_whole_task and (whole_number(ad.get("totalsubmitprocs")) or 0) > 1:
        yield task_state(
            identity, entry.epoch, cluster=entry.cluster, state="closed", sequence=1, jobs=1
        )


def _is_dagman_ad(ad: dict[str, object]) -> bool:
    if command := clean_text(ad.get("cmd")):
        return command.endswith("condor_dagman")
    return ad.get("jobuniverse") == _SCHEDULER_UNIVERSE
