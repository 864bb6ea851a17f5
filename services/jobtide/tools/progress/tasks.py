"""Each task's jobs by their latest state. Events are never counted, so a replay changes nothing."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from jobtide.events import Event, JobProcessing, JobStatus, TaskMeta
from jobtide.events.lifecycle_builders import LifecycleEvent, refusal
from jobtide.tools.formatting import columns

log = logging.getLogger(__name__)

STATES = ("submitted", "idle", "running", "suspended", "held", "completed", "failed", "cancelled")
_HEADERS = (
    "Task Owner Application Jobs Waiting Running Held Completed Failed Cancelled Done Exit Nodes"
)
_FINAL = STATES[-3:]
_DESCRIPTION = ("owner", "application", "application_version", "link", "jobs")


def _rank(status: JobStatus) -> tuple[object, ...]:
    # The submit side outranks the worker. A DAG node's retry has a higher id.
    by_id = len(status.job_id), status.job_id
    return status.reporter == "submit", status.epoch, by_id, status.sequence, status.id


@dataclass
class _Task:
    statuses: dict[str, JobStatus] = field(default_factory=dict)
    processed: dict[str, JobProcessing] = field(default_factory=dict)
    metas: dict[str, TaskMeta] = field(default_factory=dict)

    def add(self, event: LifecycleEvent) -> None:
        if isinstance(event, JobStatus):
            self.statuses[event.job] = max(event, self.statuses.get(event.job, event), key=_rank)
        elif isinstance(event, JobProcessing):
            known = self.processed.get(event.job, event)
            self.processed[event.job] = max(event, known, key=lambda each: (each.epoch, each.id))
        elif isinstance(event, TaskMeta):
            self.metas[event.id] = event

    def events(self) -> list[LifecycleEvent]:
        return [*self.statuses.values(), *self.processed.values(), *self.metas.values()]

    def summary(self, task_id: str) -> dict[str, Any]:
        statuses = self.statuses.values()
        metas = [self.metas[name] for name in sorted(self.metas)]
        said = {n: next(filter(None, (getattr(m, n) for m in metas)), None) for n in _DESCRIPTION}
        said["owner"] = said["owner"] or min(
            filter(None, (s.owner for s in statuses)), default=None
        )
        said["jobs"] = jobs = max(said["jobs"] or 0, len(statuses))
        states = Counter(status.state for status in statuses)
        done = sum(states[state] for state in _FINAL)
        failed = [status for status in statuses if status.state == "failed"]
        counts = [n for each in self.processed.values() if (n := each.events_processed) is not None]
        return {
            "task_id": task_id,
            **said,
            "states": {state: states[state] for state in STATES},
            "done": done,
            "progress_percent": round(100 * done / jobs, 2) if jobs else None,
            "failures_by_exit_code": _most_first([_cause(status) for status in failed]),
            "failures_by_node": _most_first([status.node or "unknown" for status in failed]),
            "events_processed": sum(counts) if counts else None,
            "updated_epoch": max((status.epoch for status in statuses), default=None),
        }


def _cause(status: JobStatus) -> str:
    if status.signal:
        return f"signal {status.signal}"
    return "unknown" if status.exit_code is None else str(status.exit_code)


def _most_first(names: list[str]) -> dict[str, int]:
    return dict(Counter(sorted(names)).most_common())


class Tasks:
    def __init__(self) -> None:
        self._tasks: defaultdict[str, _Task] = defaultdict(_Task)

    def add(self, event: Event) -> None:
        if isinstance(event, LifecycleEvent):
            if finding := refusal(event):
                log.warning("%s", finding.detail)
            else:
                self._tasks[event.task_id].add(event)

    def summaries(self) -> list[dict[str, Any]]:
        """The most recently active last."""
        merged = dict(self._tasks)
        for task_id, task in self._tasks.items():
            # A log names only the host of the schedd NAME@HOST, and a job ad the whole.
            of_host = merged.get(short := task_id.rpartition("@")[2])
            is_of_workers = all(event.reporter == "worker" for event in task.events())
            if of_host and short != task_id and is_of_workers:
                merged[task_id] = both = _Task()
                for event in task.events() + merged.pop(short).events():
                    both.add(event)
        summaries = [task.summary(task_id) for task_id, task in merged.items()]
        return sorted(summaries, key=lambda each: (each["updated_epoch"] or 0, each["task_id"]))


def progress_table(summaries: list[dict[str, Any]]) -> str:
    def listed(counts: dict[str, int]) -> str | None:
        shown = [f"{name} ×{count}" for name, count in list(counts.items())[:3]]
        return ", ".join(shown + ["…"] * (len(counts) > 3)) or None

    rows = [
        (
            *(each[name] for name in ("task_id", "owner", "application", "jobs")),
            each["jobs"] - sum(each["states"][state] for state in STATES[2:]),
            each["states"]["running"] + each["states"]["suspended"],
            *(each["states"][state] for state in STATES[4:]),
            None if each["progress_percent"] is None else f"{int(each['progress_percent'])} %",
            listed(each["failures_by_exit_code"]),
            listed(each["failures_by_node"]),
        )
        for each in summaries
    ]
    return columns([_HEADERS.split(), *rows])
