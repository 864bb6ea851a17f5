"""A finding, once a run, for a job that leaves most of its cores or its GPU idle for long."""

from collections.abc import Iterable, Iterator

from jobtide.events import Finding, FindingKind, JobEfficiency

_BUSY_SHARE_OF_CORES = 0.5
_BUSY_SHARE_OF_GPUS = 0.05
# How long a run is remembered while its source does not answer.
_MEMORY_SECONDS = 6 * 3600

# The job, its run's start, and the kind of finding.
_Key = tuple[str, int | None, str]


def _idleness(job: JobEfficiency) -> Iterator[tuple[str, bool, float, int]]:
    """For each measured resource: the kind of finding, whether it is idle, used and held."""
    if job.cores and (used := job.cores_in_use()) is not None:
        yield FindingKind.IDLE_CORES, used < _BUSY_SHARE_OF_CORES * job.cores, used, job.cores
    if job.gpus and job.used_gpus is not None:
        yield (
            FindingKind.IDLE_GPU,
            job.used_gpus < _BUSY_SHARE_OF_GPUS * job.gpus,
            job.used_gpus,
            job.gpus,
        )


class IdleWatch:
    def __init__(self, idle_seconds: float, is_resumed: bool) -> None:
        self._idle_seconds = idle_seconds
        self._is_resuming = is_resumed
        # The cycle from which it has been idle (None once reported), and in which it was last seen.
        self._watched: dict[_Key, tuple[int | None, int]] = {}
        self._next_purge = 0

    def findings(self, cycle: int, jobs: Iterable[JobEfficiency]) -> Iterator[Finding]:
        has_jobs = False
        for job in jobs:
            has_jobs = True
            for kind, is_idle, used, held in _idleness(job):
                key = job.key(), job.start_epoch, kind
                since, _ = self._watched.get(key, (cycle, cycle))
                is_old = cycle - (job.start_epoch or cycle) > self._idle_seconds
                if since is not None and not is_idle:
                    self._watched.pop(key, None)
                    continue
                # This memory dies with the process. Better to miss one than to repeat them all.
                if self._is_resuming and is_old:
                    since = None
                if since is not None and cycle - since >= self._idle_seconds:
                    what = "cores" if kind == FindingKind.IDLE_CORES else "GPUs"
                    detail = (
                        f"{job.owner} uses {used:.2g} of {held} {what}, for {cycle - since} s now"
                    )
                    yield Finding(
                        cycle=cycle,
                        kind=kind,
                        scheduler=job.scheduler,
                        pool=job.pool,
                        job_id=job.job_id,
                        detail=detail,
                    )
                    since = None
                self._watched[key] = since, cycle
        self._is_resuming &= not has_jobs
        if cycle >= self._next_purge:
            self._next_purge = cycle + _MEMORY_SECONDS // 10
            self._watched = {
                k: v for k, v in self._watched.items() if cycle - v[1] < _MEMORY_SECONDS
            }
