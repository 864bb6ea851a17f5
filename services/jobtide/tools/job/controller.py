"""What Slurm's controller says of a job: from its record, or from its last cycle until it ends."""

from msgspec import Struct

from jobtide.events import FinishedJob, JobEfficiency


class ControllerView(Struct, frozen=True, kw_only=True):
    """The fields are the keys of `slurm` in `job --json`."""

    display_id: str
    name: str | None
    # Slurm's own word. None for a job that is in no cycle any more, and has no record yet.
    state: str | None
    requeued: bool = False
    exit_code: int | None = None
    exit_signal: int | None = None
    account: str | None
    partition: str | None
    qos: str | None = None
    time_limit_seconds: float | None


def controller_view(
    last_listed: JobEfficiency | None, finished: FinishedJob | None, state: str
) -> ControllerView | None:
    """`last_listed` is the last cycle with the controller's word, and `state` that of `job`."""
    if finished and finished.display_id:
        return ControllerView(
            display_id=finished.display_id,
            name=finished.name,
            state=finished.slurm_state,
            requeued=finished.requeued,
            exit_code=finished.exit_code,
            exit_signal=finished.exit_signal,
            account=finished.account,
            partition=finished.partition,
            qos=finished.qos,
            time_limit_seconds=finished.requested_seconds,
        )
    if last_listed and last_listed.display_id:
        return ControllerView(
            display_id=last_listed.display_id,
            name=last_listed.name,
            state=state.upper() if state in ("running", "suspended") else None,
            account=last_listed.account,
            partition=last_listed.partition,
            time_limit_seconds=last_listed.time_limit_seconds,
        )
    return None
