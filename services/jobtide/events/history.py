"""Jobs that have ended."""

from jobtide.events.base import Event, job_key
from jobtide.events.field_types import (
    Amount,
    Code,
    Count,
    Epoch,
    Text,
    Texts,
    TotalBytes,
    WholeEpoch,
)


class FinishedJob(Event, kw_only=True):
    """One job that has left its queue."""

    scheduler: Text
    site: Text
    pool: Text
    job_id: Text
    status: Text
    failed: bool | None = None
    exit_code: Code | None = None
    exit_signal: Code | None = None
    routed: bool = False
    user: Text | None = None
    account: Text | None = None
    run_site: Text | None = None
    hosts: Texts = ()
    submit_epoch: WholeEpoch | None = None
    start_epoch: Epoch | None = None
    end_epoch: Epoch
    runs: Count | None = None
    cores: Count | None = None
    core_seconds: Amount | None = None
    cpu_seconds: Amount | None = None
    lost_core_seconds: Amount | None = None
    runtime_seconds: Amount | None = None
    requested_seconds: Amount | None = None
    memory_requested_bytes: TotalBytes | None = None
    memory_used_bytes: TotalBytes | None = None
    gap_since_epoch: Epoch | None = None
    universe: Code | None = None
    slots: Count | None = None
    wall_seconds: Amount | None = None
    measured_core_seconds: Amount | None = None
    complete_after_epoch: Epoch | None = None

    def key(self) -> str:
        # Slurm reuses its ids.
        run = f"#{self.start_epoch or 0:.0f}" if self.scheduler == "slurm" else ""
        return job_key(self.scheduler, self.pool, self.job_id) + run
