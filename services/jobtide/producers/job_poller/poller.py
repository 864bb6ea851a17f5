"""Ask every schedd for its running jobs, and turn each ad into a Job.

Every few cycles the same query takes the waiting jobs too, and their totals are repeated until the
next time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jobtide.events import Event, Figures, Job, Source
from jobtide.producers.job_poller.ads import RUNNING, JobAd
from jobtide.producers.job_poller.queue import Totals, queue_totals
from jobtide.sources.condor.interface import AdSource, Answer, Query

ALL_JOBS = Query(JobAd, unneeded=("MyType",))
RUNNING_JOBS = Query(
    JobAd,
    " || ".join(f"JobStatus == {status}" for status in RUNNING),
    lambda ad: ad.status in RUNNING or ad.status is None,
    unneeded=("MyType", "EnteredCurrentStatus", "HoldReasonCode"),
)
_WITH_RAW_RSS = replace(RUNNING_JOBS, unneeded=(*RUNNING_JOBS.unneeded, "ResidentSetSize"))


class JobPoller:
    def __init__(self, source: AdSource, queue_every: int) -> None:
        self._source = source
        self._queue_every = queue_every
        self._polls = 0
        self._next_queue_poll = 0
        self._needs_rounded = True
        # Each schedd's totals, and the poll that they are from.
        self._queues: dict[str, tuple[Totals, int]] = {}

    def poll(self, cycle: int, poll_id: str) -> Iterator[tuple[Source, Sequence[Event]]]:
        self._polls += 1
        with_queue = self._queue_every > 0 and self._polls >= self._next_queue_poll
        if with_queue:
            self._next_queue_poll = self._polls + self._queue_every
        query = ALL_JOBS if with_queue else RUNNING_JOBS if self._needs_rounded else _WITH_RAW_RSS
        self._needs_rounded = False
        for answer in self._source.ask_schedds(query, cycle):
            self._needs_rounded |= bool(answer.error) or any(map(_lacks_raw_rss, answer.ads))
            totals = self._totals(answer, cycle, with_queue) if answer.kind == "schedd" else {}
            where = {"pool": answer.pool.label, "schedd": answer.name}
            figures = [
                Figures(
                    cycle=cycle,
                    poll_id=poll_id,
                    from_schedd=True,
                    kind=kind,
                    name=name,
                    values=values,
                    **where,
                )
                for (kind, name), values in totals.items()
            ]
            unusable = sum(not ad.job_id or ad.status is None for ad in answer.ads)
            yield answer.status(unusable), [*jobs_in(answer, cycle, poll_id), *figures]

    def _totals(self, answer: Answer[JobAd], cycle: int, with_queue: bool) -> Totals:
        if answer.name not in self._queues and not with_queue:
            self._next_queue_poll = self._polls + 1  # a new schedd should not wait its turn
        totals, poll = self._queues.setdefault(answer.name, ({}, self._polls))
        if with_queue and not answer.error:
            totals, poll = queue_totals(answer.ads, answer.epoch or cycle, totals), self._polls
            self._queues[answer.name] = totals, poll
            answer.ads = list(filter(RUNNING_JOBS.matches, answer.ads))
        # One missed turn is bridged; after that, a gap is more honest than old figures.
        return {} if answer.error or self._polls - poll >= 2 * self._queue_every else totals


def _lacks_raw_rss(ad: JobAd) -> bool:
    """Only a schedd that rounds memory figures, as by default it does, keeps raw ones too."""
    return ad.raw_rss_kib is None and bool(ad.rss_kib or ad.sampled_age_seconds)


def jobs_in(answer: Answer[JobAd], cycle: int, poll_id: str) -> list[Job]:
    """Each job once, by its last ad. Empties the answer, so that it is not held twice."""
    jobs: dict[str, Job] = {}
    site, pool = answer.pool.site, answer.pool.label
    while answer.ads:
        ad = answer.ads.pop()
        if not ad.job_id or ad.status is None or ad.job_id in jobs:
            continue
        # Python makes a call with over 15 keywords by way of a dict, which would double the time.
        job = jobs[ad.job_id] = Job(
            cycle=cycle,
            poll_id=poll_id,
            site=site,
            pool=pool,
            schedd=answer.name,
            polled_epoch=answer.epoch or cycle,
            job_id=ad.job_id,
            status=ad.status,
            universe=ad.universe,
            owner=ad.owner,
            remote_host=ad.remote_host,
            remote_pool=ad.remote_pool,
            acct_group=ad.acct_group,
            accounting_group=ad.accounting_group,
            queue=ad.queue,
        )
        job.user_cpu_seconds = ad.user_cpu_seconds
        job.system_cpu_seconds = ad.system_cpu_seconds
        job.sampled_age_seconds = ad.sampled_age_seconds
        job.first_start_epoch = ad.first_start_epoch
        job.run_start_epoch = ad.run_start_epoch
        job.server_epoch = ad.server_epoch
        job.matched_cpus = ad.matched_cpus
        rss_kib = ad.rss_kib if ad.raw_rss_kib is None else ad.raw_rss_kib
        job.rss_bytes = rss_kib and rss_kib << 10
        job.used_gpus = ad.used_gpus
        job.unreadable = ad.unreadable
    return list(reversed(jobs.values()))
