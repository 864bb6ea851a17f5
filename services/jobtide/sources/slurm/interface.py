"""The interface through which Slurm is read: by its commands, slurmrestd or the simulator."""

from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from jobtide.sources.slurm.records import EndedRun, Node, QueuedJob, SchedulerStats, Share

R = TypeVar("R")


@dataclass
class Reply(Generic[R]):
    """The whole answer to one call, or an error and no records."""

    records: list[R] = field(default_factory=list)
    error: str | None = None
    # Set with the error if the cluster does not offer this at all, as sacct without slurmdbd.
    is_unavailable: bool = False
    seconds: float = 0


class SlurmSource(Protocol):
    """One cluster. Each method makes a fixed number of calls, however many jobs there are.

    It returns within the deadline, never raises for what Slurm does, and may run beside the others.
    """

    def jobs(self) -> Reply[QueuedJob]:
        """Every job that the controller has, ended ones too. A pending array is one record."""

    def nodes(self) -> Reply[Node]: ...

    def shares(self) -> Reply[Share]: ...

    def scheduler_stats(self) -> Reply[SchedulerStats]:
        """One record."""

    def ended_runs(self, since: int, until: int) -> Reply[EndedRun]:
        """Each run with since <= end < until, the earlier runs of requeued jobs too."""
