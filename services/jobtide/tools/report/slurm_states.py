"""Slurm's runs by the state in which they ended, as `sacct --duplicates` lists them."""

from msgspec import Struct

from jobtide.events import FinishedJob
from jobtide.metrics.finished_jobs import has_run


class StateRow(Struct, kw_only=True):
    """The runs with one state. The fields are keys of summary.json."""

    name: str
    runs: int = 0
    # These two are among the runs.
    never_ran: int = 0
    requeued: int = 0
    core_hours: float | None = None


class SlurmStates:
    """Counts the records that have the controller's word, also of jobs that never ran."""

    def __init__(self) -> None:
        self._rows: dict[str, StateRow] = {}

    def add(self, job: FinishedJob) -> None:
        if job.slurm_state is None:
            return
        row = self._rows.setdefault(job.slurm_state, StateRow(name=job.slurm_state))
        row.runs += 1
        row.never_ran += not has_run(job)
        row.requeued += job.requeued
        if job.core_seconds is not None:
            row.core_hours = (row.core_hours or 0) + job.core_seconds / 3600

    def rows(self) -> list[StateRow]:
        """The most frequent state first."""
        return sorted(self._rows.values(), key=lambda row: (-row.runs, row.name))
