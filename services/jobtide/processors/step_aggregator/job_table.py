"""The jobs of one partition: running, just finished, or archived for nodes that report late."""

from itertools import takewhile
from typing import NamedTuple

from jobtide.processors.step_aggregator.jobs import JobRuns
from jobtide.processors.step_aggregator.stored import decode_job, encode_job

# A node that was cut off before the job began can still add to a job that seems complete.
_ENDED_SECONDS, _ENDED_BYTES = 7 * 86400, 8 << 20
# As long as the history topic keeps the record that a lost node would correct.
_LOST_SECONDS, _LOST_BYTES = 400 * 86400, 16 << 20
# A job on lost nodes stays in the cycles for this many times `nodes.forget_seconds`.
_UNHEARD_FACTOR = 24


class _ArchivedJob(NamedTuple):
    last_seen: float
    state: bytes


class _Archive:
    """Finished jobs in their stored form, which is a fraction of the size. The oldest go first."""

    def __init__(self, max_seconds: float, max_bytes: int) -> None:
        self._max_seconds = max_seconds
        self._max_bytes = max_bytes
        self._jobs: dict[str, _ArchivedJob] = {}
        self._bytes = 0

    def __contains__(self, key: object) -> bool:
        return key in self._jobs

    def add(self, key: str, job: JobRuns) -> None:
        self._jobs[key] = _ArchivedJob(job.last_seen(), encode_job(job))
        self._bytes += len(self._jobs[key].state)

    def take(self, key: str) -> JobRuns | None:
        if key not in self._jobs:
            return None
        state = self._jobs.pop(key).state
        self._bytes -= len(state)
        return decode_job(state)

    def expire(self, now: float) -> list[str]:
        """Drop what is too old or too much, and return its keys."""
        keys = []
        for key, job in self._jobs.items():
            if self._bytes <= self._max_bytes and now - job.last_seen <= self._max_seconds:
                break
            keys.append(key)
            self._bytes -= len(job.state)
        for key in keys:
            del self._jobs[key]
        return keys


class JobTable:
    """Each job's runs, by job key. The public attributes are for reading only."""

    def __init__(self) -> None:
        # The jobs that have an ACTIVE run.
        self.active: dict[str, JobRuns] = {}
        # The finished jobs that may still run on their lost nodes.
        self.unheard: dict[str, JobRuns] = {}
        # The others, in the order in which they finished, until they are archived or forgotten.
        self.finished: dict[str, JobRuns] = {}
        self._ended = _Archive(_ENDED_SECONDS, _ENDED_BYTES)
        self._lost = _Archive(_LOST_SECONDS, _LOST_BYTES)

    def __contains__(self, key: object) -> bool:
        places = self.active, self.unheard, self.finished, self._ended, self._lost
        return any(key in place for place in places)

    def get(self, key: str) -> JobRuns | None:
        """The job with this key. An archived one is among the finished ones again."""
        if job := self.active.get(key) or self.unheard.get(key) or self.finished.get(key):
            return job
        if job := self._ended.take(key) or self._lost.take(key):
            self.finished[key] = job
        return job

    def put(self, key: str, job: JobRuns) -> None:
        """Add a job, or move it after one of its runs has changed its state."""
        if job.is_active():
            place = self.active
        else:
            place = self.unheard if job.may_run_on_lost_nodes() else self.finished
        for other in (self.active, self.unheard, self.finished):
            if other is not place:
                other.pop(key, None)
        place[key] = job

    def give_up_unheard(self, now: float, forget_seconds: float) -> None:
        """Take the jobs whose nodes have been lost for too long as over."""
        for key, job in list(self.unheard.items()):
            if now - job.last_seen() > _UNHEARD_FACTOR * forget_seconds:
                self.finished[key] = self.unheard.pop(key)

    def forget(self, key: str) -> None:
        """Drop an active job without a trace."""
        del self.active[key]

    def expire(self, now: float, forget_seconds: float) -> list[str]:
        """Archive the jobs that finished long ago, and return the keys of those now forgotten."""

        def is_old(key: str) -> bool:
            return now - self.finished[key].last_seen() > forget_seconds

        forgotten = []
        for key in list(takewhile(is_old, self.finished)):
            job = self.finished.pop(key)
            # Only a Slurm job has a record to correct.
            if job.latest.scheduler != "slurm":
                forgotten.append(key)
            elif any(run.has_lost_nodes() for run in job.runs):
                self._lost.add(key, job)
            else:
                self._ended.add(key, job)
        return [*forgotten, *self._ended.expire(now), *self._lost.expire(now)]
