"""A report's jobs straight from Slurm: from its accounting, or else from its controller."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from jobtide.events import FinishedJob, RunEnd
from jobtide.events.limits import violation
from jobtide.metrics.slurm_records import finished_job
from jobtide.producers.slurm_poller.accounting import Window
from jobtide.producers.slurm_poller.controller_ends import ended_jobs
from jobtide.producers.slurm_poller.run_ends import (
    INTERRUPTED_STATES,
    Requeues,
    may_be_requeued,
    run_end,
)
from jobtide.runtime.settings import Settings
from jobtide.sources.slurm.choice import slurm_source
from jobtide.sources.slurm.interface import Reply, SlurmSource
from jobtide.sources.slurm.records import EndedRun, JobRecord
from jobtide.tools.report.period import Period
from jobtide.tools.report.reach import HistoryStart
from jobtide.tools.report.scale import local_time
from jobtide.tools.report.sources import TIMEOUT_FACTOR, FinishedJobSource

# How far it looks before the period for an older job, and after it for the end of a requeued one.
_DAYS_BEFORE, _DAYS_AFTER = 30, 7
_ATTEMPTS = 2


def patient_source(settings: Settings) -> SlurmSource:
    """The cluster, with a longer deadline than a poll has."""
    seconds = TIMEOUT_FACTOR * (settings.slurm.timeout_seconds or max(settings.interval / 3, 2))
    return slurm_source(replace(settings, slurm=replace(settings.slurm, timeout_seconds=seconds)))


class SlurmJobs(FinishedJobSource):
    """The runs that ended on one cluster, read in windows of time."""

    def __init__(self, source: SlurmSource, site: str, cluster: str, now: int) -> None:
        super().__init__("Slurm's accounting")
        self._source = source
        self._site = site
        self._cluster = cluster
        self._now = now
        self._requeues = Requeues()
        # The runs that a later one may yet show to have been requeued.
        self._undecided: dict[tuple[str, object], RunEnd] = {}
        self._first_end: int | None = None
        self._unusable = 0

    def jobs(self, period: Period) -> Iterator[FinishedJob]:
        start, end = max(int(period.start), 0), min(int(period.end), self._now) + 1
        for since, reply in self._windows(start, end):
            if reply.is_unavailable:
                yield from self._from_controller()
                break
            if reply.error is not None:
                self.has_failed = True
                self.missing.append(
                    f"The Slurm jobs that ended from {local_time(since)} on are missing: "
                    f"{reply.error}."
                )
                break
            yield from self._decided(reply.records)
        else:
            self._check_reach(start)
            self._look_for_requeues(end)
        yield from map(finished_job, self._undecided.values())
        if self._unusable:
            self.missing.append(
                f"{self._unusable:,} Slurm jobs have figures that are out of range."
            )

    def _windows(self, since: int, until: int) -> Iterator[tuple[int, Reply[EndedRun]]]:
        """Each window's start and answer. The last may be an error."""
        window, failures = Window(), 0
        while since < until:
            end = min(since + window.seconds, until)
            reply = self._source.ended_runs(since, end)
            if reply.error is None:
                yield since, reply
                window.note_answer(len(reply.records))
                since, failures = end, 0
                continue
            failures += 1
            if reply.is_unavailable or failures == _ATTEMPTS:
                yield since, reply
                return
            window.note_failure()

    def _ends(self, jobs: Iterable[JobRecord]) -> list[RunEnd]:
        return [run_end(job, self._site, self._cluster) for job in jobs if job.end_epoch]

    def _decided(self, jobs: Iterable[JobRecord]) -> Iterator[FinishedJob]:
        ends = self._ends(jobs)
        usable = [end for end in ends if violation(end) is None]
        self._unusable += len(ends) - len(usable)
        for end in self._requeues.mark(usable):
            self._first_end = min(end.end_epoch, self._first_end or end.end_epoch)
            if may_be_requeued(end):
                self._undecided[end.job_id, end.run_id()] = end
            else:
                self._undecided.pop((end.job_id, end.run_id()), None)
                yield finished_job(end)

    def _from_controller(self) -> Iterator[FinishedJob]:
        self.description = "Slurm's controller"
        reply = self._source.jobs()
        if reply.error is not None:
            self.has_failed = True
            self.missing.append(f"The Slurm jobs are missing: {reply.error}.")
            return
        self.missing.append(
            "Slurm has no accounting (slurmdbd), and its controller keeps an ended job only for "
            "MinJobAge: earlier jobs are missing."
        )
        yield from self._decided(ended_jobs(reply.records))

    def _check_reach(self, start: int) -> None:
        """Slurm purges the oldest jobs first, so one older job shows that none is missing."""
        until, seconds = start, Window().seconds
        while until > max(start - _DAYS_BEFORE * 86400, 0):
            since = max(until - seconds, start - _DAYS_BEFORE * 86400, 0)
            reply = self._source.ended_runs(since, until)
            if reply.records:
                return
            if reply.error is not None:
                break
            until, seconds = since, min(4 * seconds, 7 * 86400)
        if self._first_end is None:
            self.missing.append(
                "Slurm's accounting shows no job that ended in the period, or in the "
                f"{_DAYS_BEFORE} days before it: it may not reach back so far."
            )
        else:
            self.starts.append(HistoryStart(self._cluster, self._first_end, is_certain=False))

    def _look_for_requeues(self, period_end: int) -> None:
        """The job of an undecided run may still be in the queue, or have ended after the period."""
        if not self._undecided:
            return
        self._decide(self._requeues.mark([], self._source.jobs().records))
        if any(end.state in INTERRUPTED_STATES for end in self._undecided.values()):
            until = min(period_end + _DAYS_AFTER * 86400, self._now + 1)
            for _, reply in self._windows(period_end, until):
                self._decide(self._requeues.mark(self._ends(reply.records)))

    def _decide(self, ends: Iterable[RunEnd]) -> None:
        for end in ends:
            if (end.job_id, end.run_id()) in self._undecided:
                self._undecided[end.job_id, end.run_id()] = end
