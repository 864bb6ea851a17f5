"""The ends of runs on a cluster without slurmdbd, from the controller's answers alone."""

from collections.abc import Sequence

from msgspec.structs import replace

from jobtide.metrics.slurm_records import OUTCOMES
from jobtide.sources.slurm.records import QueuedJob

_RUNNING_STATES = frozenset({"RUNNING", "SUSPENDED"})


def ended_jobs(jobs: Sequence[QueuedJob]) -> list[QueuedJob]:
    """The jobs that the controller keeps for MinJobAge after their end."""
    return [job for job in jobs if job.state in OUTCOMES and job.end_epoch is not None]


class RunningJobs:
    """Remembers what ran in the last answer. A requeue leaves no ended job to find."""

    def __init__(self) -> None:
        self._jobs: dict[str, QueuedJob] = {}
        self._seen_at = 0

    def requeued_runs(self, jobs: Sequence[QueuedJob], now: int) -> list[QueuedJob]:
        """The runs of the last answer whose jobs have been requeued by this one."""
        runs = [
            _requeued_run(earlier, job, self._seen_at, now)
            for job in jobs
            if (earlier := self._jobs.get(job.raw_id)) and _has_restarted(earlier, job)
        ]
        still_ending = {
            job.raw_id: earlier
            for job in jobs
            if job.state == "COMPLETING"
            and (earlier := self._jobs.get(job.raw_id))
            and not _has_restarted(earlier, job)
        }
        running = (job for job in jobs if job.state in _RUNNING_STATES and job.start_epoch)
        self._jobs, self._seen_at = still_ending | {job.raw_id: job for job in running}, now
        return runs


def _has_restarted(earlier: QueuedJob, job: QueuedJob) -> bool:
    return (job.restarts or 0) > (earlier.restarts or 0)


def _requeued_run(earlier: QueuedJob, job: QueuedJob, seen_at: int, now: int) -> QueuedJob:
    """The run ended at the new submit time, or by now if its nodes are not yet free."""
    start = earlier.start_epoch or seen_at
    has_new_submit = job.submit_epoch is not None and job.submit_epoch != earlier.submit_epoch
    end = max(job.submit_epoch or now, start) if has_new_submit else now
    elapsed = end - start
    if earlier.elapsed_seconds is not None:
        since_seen = max(end - seen_at, 0) if earlier.state == "RUNNING" else 0
        elapsed = min(elapsed, earlier.elapsed_seconds + since_seen)
    return replace(
        earlier,
        state="REQUEUED",
        end_epoch=end,
        elapsed_seconds=elapsed,
        exit_code=None,
        exit_signal=None,
    )
