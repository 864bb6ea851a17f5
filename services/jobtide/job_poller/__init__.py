"""Ask every schedd for its running jobs, and turn each ad into a Job."""

from collections.abc import Iterator

from jobtide.bus.events import Job, Source
from jobtide.condor import AdSource, Answer, Query
from jobtide.condor.ads import Ad, Real, Text, Whole, attribute

# Running, transferring output, suspended: the job holds its slot.
_RUNNING = (2, 6, 7)


class JobAd(Ad):
    my_types = ("job",)
    telltales = ("status",)

    job_id: Text = attribute("GlobalJobId")
    status: Whole = attribute("JobStatus")
    universe: Whole = attribute("JobUniverse")
    owner: Text = attribute("Owner")
    remote_host: Text = attribute("RemoteHost")
    remote_pool: Text = attribute("RemotePool")
    acct_group: Text = attribute("AcctGroup")
    accounting_group: Text = attribute("AccountingGroup")
    queue: Text = attribute("MATCH_APF_QUEUE")
    user_cpu_seconds: Real = attribute("RemoteUserCpu")
    system_cpu_seconds: Real = attribute("RemoteSysCpu")
    sampled_age_seconds: Whole = attribute("StatsLifetimeStarter")
    first_start_epoch: Whole = attribute("JobStartDate")
    run_start_epoch: Whole = attribute("JobCurrentStartDate")
    server_epoch: Whole = attribute("ServerTime")
    matched_cpus: Whole = attribute("MachineAttrCpus0")
    # The schedd rounds ResidentSetSize up by as much as a quarter.
    raw_rss_kib: Whole = attribute("ResidentSetSize_RAW")
    rss_kib: Whole = attribute("ResidentSetSize")
    used_gpus: Real = attribute("GPUsAverageUsage")


RUNNING_JOBS = Query(
    JobAd,
    " || ".join(f"JobStatus == {status}" for status in _RUNNING),
    lambda ad: ad.status in _RUNNING or ad.status is None,
)


def poll(source: AdSource, cycle: int, poll_id: str) -> Iterator[tuple[Source, list[Job]]]:
    for answer in source.ask_schedds(RUNNING_JOBS, cycle):
        unusable = sum(not ad.job_id or ad.status is None for ad in answer.ads)
        yield answer.status(unusable), jobs_in(answer, cycle, poll_id)


def jobs_in(answer: Answer[JobAd], cycle: int, poll_id: str) -> list[Job]:
    """Each job once, by its last ad. Empties the answer, so that it is not held twice."""
    jobs: dict[str, Job] = {}
    site, pool = answer.pool.site, answer.pool.label
    while answer.ads:
        ad = answer.ads.pop()
        if not ad.job_id or ad.status is None or ad.job_id in jobs:
            continue
        rss_kib = ad.rss_kib if ad.raw_rss_kib is None else ad.raw_rss_kib
        jobs[ad.job_id] = Job(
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
            user_cpu_seconds=ad.user_cpu_seconds,
            system_cpu_seconds=ad.system_cpu_seconds,
            sampled_age_seconds=ad.sampled_age_seconds,
            first_start_epoch=ad.first_start_epoch,
            run_start_epoch=ad.run_start_epoch,
            server_epoch=ad.server_epoch,
            matched_cpus=ad.matched_cpus,
            rss_bytes=rss_kib and rss_kib << 10,
            used_gpus=ad.used_gpus,
            unreadable=ad.unreadable,
        )
    return list(reversed(jobs.values()))
