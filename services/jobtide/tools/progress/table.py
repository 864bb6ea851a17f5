"""Task summaries as a text table."""

from collections.abc import Iterable

from jobtide.tools.formatting import columns
from jobtide.tools.progress.tasks import TaskSummary

_HEADERS = (
    "Task Owner Application Jobs Waiting Running Held Completed Failed Cancelled Done Exit Nodes "
    "State"
)
_MAX_FAILURES_SHOWN = 3


def progress_table(summaries: Iterable[TaskSummary]) -> str:
    return columns([_HEADERS.split(), *map(_cells, summaries)])


def _cells(task: TaskSummary) -> list[object]:
    states = task.states
    running = states.running + states.suspended
    # This includes the jobs of which no event has come yet.
    waiting = task.jobs - running - states.held - task.done
    return [
        task.task_id,
        task.owner,
        task.application,
        task.jobs if task.is_total_known else f"{task.jobs}+",
        waiting,
        running,
        states.held,
        states.completed,
        states.failed,
        states.cancelled,
        None if task.progress_percent is None else f"{int(task.progress_percent)} %",
        _top_failures(task.failures_by_exit_code),
        _top_failures(task.failures_by_node),
        task.state if task.is_total_known else f"{task.state}, total unknown",
    ]


def _top_failures(counts: dict[str, int]) -> str | None:
    shown = [f"{name} ×{count}" for name, count in list(counts.items())[:_MAX_FAILURES_SHOWN]]
    if len(counts) > _MAX_FAILURES_SHOWN:
        shown.append("…")
    return ", ".join(shown) or None
