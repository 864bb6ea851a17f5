"""Running jobs that no slot names."""

from collections.abc import Iterable, Iterator

from jobtide.events import Finding, FindingKind, Job
from jobtide.metrics.job_rules import holds_slot
from jobtide.metrics.join.observed import Observed


def job_only_findings(jobs: Iterable[Job], observed: Observed) -> Iterator[Finding]:
    """A finding for each of these jobs whose slot should have been seen.

    It counts in join.job_only of the finding's pool.
    """
    collectors = [source for source in observed.sources if source.kind == "collector"]
    answered = {source.name for source in collectors if not source.error}
    is_a_collector_down = any(source.error for source in collectors)
    for job in jobs:
        may_run_in_silent_pool = is_a_collector_down and job.remote_pool
        if job.pool not in answered or may_run_in_silent_pool or not holds_slot(job.universe):
            continue
        where = repr(job.remote_host)
        if job.remote_pool:
            where += f" of {job.remote_pool!r}"
        yield Finding(
            cycle=observed.cycle,
            kind=FindingKind.JOB_ONLY,
            scheduler="htcondor",
            pool=job.pool,
            job_id=job.job_id,
            detail=f"no slot names the job, which its schedd has running in {where}",
        )
