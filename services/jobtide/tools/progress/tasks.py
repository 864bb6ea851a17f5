"""The summary of each task, computed from its lifecycle events.

Each job counts once, in its latest state, so a replay changes nothing.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from jobtide.events import Event, JobProcessing, JobStatus, TaskMeta
from jobtide.events.lifecycle_builders import LifecycleEvent, refusal
from jobtide.tools.progress.latest import JobReports
from jobtide.tools.progress.makers import extent_of

log = logging.getLogger(__name__)


class StateCounts(Struct, frozen=True):
    """The number of a task's jobs in each state."""

    submitted: int
    idle: int
    running: int
    suspended: int
    held: int
    completed: int
    failed: int
    cancelled: int


class TaskSummary(Struct, frozen=True, kw_only=True):
    """One task's progress. The fields are the keys of `progress --json`, in order."""

    task_id: str
    owner: str | None
    application: str | None
    application_version: str | None
    link: str | None
    jobs: int
    states: StateCounts
    done: int
    progress_percent: float | None
    # Both have the most frequent first.
    failures_by_exit_code: dict[str, int]
    failures_by_node: dict[str, int]
    events_processed: int | None
    updated_epoch: float | None
    # That of its DAGMan job or factory, if it has one.
    state: str | None
    # If not, `jobs` counts those so far, and there is no percentage.
    is_total_known: bool


class _TaskEvents:
    """The events that one task's summary needs: its descriptions, and each job's latest."""

    def __init__(self) -> None:
        self._jobs: defaultdict[str, JobReports] = defaultdict(JobReports)
        self._meta_by_id: dict[str, TaskMeta] = {}
        self._summary: TaskSummary | None = None

    def add(self, event: LifecycleEvent) -> None:
        self._summary = None
        if isinstance(event, JobStatus):
            self._jobs[event.job].add_status(event)
        elif isinstance(event, JobProcessing):
            self._jobs[event.job].add_processing(event)
        elif isinstance(event, TaskMeta):
            self._meta_by_id[event.id] = event

    def events(self) -> list[LifecycleEvent]:
        of_jobs = [event for job in self._jobs.values() for event in job.events()]
        return [*of_jobs, *self._meta_by_id.values()]

    def summary(self, task_id: str) -> TaskSummary:
        """It is kept until the next event, since the live table asks for it every second."""
        if self._summary is None:
            self._summary = self._summarise(task_id)
        return self._summary

    def _summarise(self, task_id: str) -> TaskSummary:
        statuses = [status for job in self._jobs.values() if (status := job.latest_status())]
        # Sorted, so that the order of arrival does not decide between descriptions that differ.
        metas = [self._meta_by_id[meta_id] for meta_id in sorted(self._meta_by_id)]
        owner = _first_given(meta.owner for meta in metas)
        if not owner:
            owner = min((status.owner for status in statuses if status.owner), default=None)
        extent = extent_of(metas)
        jobs = max(extent.declared_jobs, len(statuses))
        by_state = Counter(status.state for status in statuses)
        states = StateCounts(*(by_state[state] for state in StateCounts.__struct_fields__))
        done = states.completed + states.failed + states.cancelled
        has_percentage = jobs > 0 and extent.is_total_known
        failed = [status for status in statuses if status.state == "failed"]
        counts = (job.events_processed() for job in self._jobs.values())
        event_counts = [count for count in counts if count is not None]
        changes: list[JobStatus | TaskMeta] = [
            *statuses,
            *(meta for meta in metas if meta.task_state),
        ]
        return TaskSummary(
            task_id=task_id,
            owner=owner,
            application=_first_given(meta.application for meta in metas),
            application_version=_first_given(meta.application_version for meta in metas),
            link=_first_given(meta.link for meta in metas),
            jobs=jobs,
            states=states,
            done=done,
            progress_percent=round(100 * done / jobs, 2) if has_percentage else None,
            failures_by_exit_code=_count_by_frequency(map(_failure_cause, failed)),
            failures_by_node=_count_by_frequency(status.node or "unknown" for status in failed),
            events_processed=sum(event_counts) if event_counts else None,
            updated_epoch=max((change.epoch for change in changes), default=None),
            state=extent.state,
            is_total_known=extent.is_total_known,
        )


class Tasks:
    """Collects lifecycle events, in any order and with repeats, and summarises their tasks."""

    def __init__(self) -> None:
        self._tasks: defaultdict[str, _TaskEvents] = defaultdict(_TaskEvents)

    def add(self, event: Event) -> None:
        """Take in a lifecycle event. An invalid one is logged, and other types are ignored."""
        if not isinstance(event, LifecycleEvent):
            return
        if finding := refusal(event):
            log.warning("%s", finding.detail)
        else:
            self._tasks[event.task_id].add(event)

    def summaries(self, wanted: str | None = None) -> list[TaskSummary]:
        """The tasks, with the most recently active last. `wanted` is a task's id or its number."""
        summaries = [
            task.summary(task_id)
            for task_id, task in self._merged_tasks().items()
            if wanted is None or task_id == wanted or task_id.endswith(f"#{wanted}")
        ]
        return sorted(summaries, key=lambda each: (each.updated_epoch or 0, each.task_id))

    def _merged_tasks(self) -> dict[str, _TaskEvents]:
        """The tasks by id, after merging those that the two sides name differently.

        For a schedd called NAME@HOST, a job ad has the whole name but a log has only the host.
        """
        merged = dict(self._tasks)
        for task_id, task in self._tasks.items():
            id_in_log = task_id.rpartition("@")[2]
            if id_in_log == task_id or id_in_log not in merged:
                continue
            if all(event.reporter == "worker" for event in task.events()):
                combined = _TaskEvents()
                for event in task.events() + merged.pop(id_in_log).events():
                    combined.add(event)
                merged[task_id] = combined
        return merged


def _first_given(values: Iterable[str | None]) -> str | None:
    return next(filter(None, values), None)


def _failure_cause(status: JobStatus) -> str:
    if status.signal:
        return f"signal {status.signal}"
    return "unknown" if status.exit_code is None else str(status.exit_code)


def _count_by_frequency(names: Iterable[str]) -> dict[str, int]:
    """Count the names. The most frequent comes first, and ties are in alphabetical order."""
    return dict(Counter(sorted(names)).most_common())
