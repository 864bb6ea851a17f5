"""Jobs that have ended."""

from jobtide.events.base import Event, job_key


class FinishedJob(Event, kw_only=True):
    """One job that has left its queue."""

    scheduler: str
    site: str
    pool: str
    job_id: str
    status: str
    failed: bool | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    routed: bool = False
    user: str | None = None
    account: str | None = None
    run_site: str | None = None
    hosts: tuple[str, ...] = ()
    submit_epoch: int | None = None
    start_epoch: float | None = None
    end_epoch: float
    runs: int | None = None
    cores: int | None = None
    core_seconds: float | None = None
    cpu_seconds: float | None = None
    lost_core_seconds: float | None = None
    runtime_seconds: float | None = None
    requested_seconds: float | None = None
    memory_requested_bytes: int | None = None
    memory_used_bytes: int | None = None
    gap_since_epoch: float | None = None
    universe: int | None = None
    slots: int | None = None
    wall_seconds: float | None = None
    measured_core_seconds: float | None = None
    complete_after_epoch: float | None = None

    def key(self) -> str:
        # Slurm reuses its ids.
        run = f"#{self.start_epoch or 0:.0f}" if self.scheduler == "slurm" else ""
        return job_key(self.scheduler, self.pool, self.job_id) + run
