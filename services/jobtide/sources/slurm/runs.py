"""The rules for ended runs that sacct and slurmrestd share."""

from collections.abc import Iterable

from jobtide.sources.slurm.records import EndedRun
from jobtide.sources.slurm.states import RUN_END_STATES

# The node list of a job that never ran.
NO_NODES = ("", "None assigned")
# Slurm takes a smaller number for a mistake.
_EARLIEST_EPOCH = 1_000_000


def slurm_time(epoch: int) -> str:
    """The one way to give Slurm a time that no time zone changes."""
    return f"uts{max(epoch, _EARLIEST_EPOCH)}"


def add_step(run: EndedRun, tasks: int | None, max_rss_bytes: int | None) -> None:
    if tasks:
        run.max_tasks = max(run.max_tasks or 0, tasks)
    if max_rss_bytes:
        run.max_rss_bytes = max(run.max_rss_bytes or 0, max_rss_bytes)
        run.rss_bound_bytes = (run.rss_bound_bytes or 0) + max_rss_bytes * (tasks or 1)


def without_unmeasured_usage(run: EndedRun) -> EndedRun:
    """Slurm says 0 where it measured nothing. A process that was measured has used some memory."""
    if not run.cpu_seconds and run.max_rss_bytes is None:
        run.cpu_seconds = None
    return run


def ended_within(runs: Iterable[EndedRun], since: int, until: int) -> list[EndedRun]:
    """In the order of their ends. Slurm's own filter includes both edges."""
    ended = [
        run
        for run in runs
        if run.state in RUN_END_STATES and run.end_epoch and since <= run.end_epoch < until
    ]
    return sorted(ended, key=lambda run: (run.end_epoch, int(run.raw_id), run.submit_epoch or 0))
