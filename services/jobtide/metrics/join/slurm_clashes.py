"""Finding two names for one cluster, as when the poller and the watchers differ in a setting.

A job's key holds its cluster's name, so the two never meet in the join. Each partition therefore
sends a few of its jobs along with its sums. Node names alone would prove nothing, since many
clusters have a node01.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest

from jobtide.events import Finding, FindingKind, JobUsage, SlurmJob
from jobtide.metrics.join.slurm_jobs import nodes_of
from jobtide.metrics.sums import SeriesGroup, Sums

# It is no source's name, so these groups are never written.
_SAMPLES = " job samples"
# Of each source. Those with the lowest ids are taken, so that the two samples overlap.
_SAMPLED_JOBS = 20
_MAX_NAME_CHARS = 100


def add_job_samples(
    sums: Sums, base: str, jobs: Mapping[str, SlurmJob], usages: Mapping[str, JobUsage]
) -> None:
    """Note a few of the cluster's jobs, each with its first node."""
    placed: list[tuple[str, Sequence[str]]] = []
    placed += ((job_id, nodes_of(jobs[job_id])) for job_id in nsmallest(_SAMPLED_JOBS, jobs))
    placed += ((job_id, usages[job_id].nodes) for job_id in nsmallest(_SAMPLED_JOBS, usages))
    samples = {
        f"{job_id} on {min(nodes).partition('.')[0]}"[:_MAX_NAME_CHARS]: 1
        for job_id, nodes in placed
        if nodes
    }
    if samples:
        sums.add(SeriesGroup(_SAMPLES, base, ""), samples)


def clash_findings(sums: Sums, cycle: int) -> Iterator[Finding]:
    """A finding for each set of clusters that have a job of one id on one node."""
    bases_by_job = defaultdict(list)
    for group, samples in sums.items():
        if group.origin == _SAMPLES:
            for job in samples:
                bases_by_job[job].append(group.base)
    clashes = {tuple(sorted(bases)): job for job, bases in bases_by_job.items() if len(bases) > 1}
    for bases, job in sorted(clashes.items()):
        detail = (
            f"{' and '.join(bases[:10])} are names for the same nodes, since each has job {job}: "
            "give the poller and all watchers the same nodes.cluster and nodes.site"
        )
        yield Finding(cycle=cycle, kind=FindingKind.NAME_CLASH, scheduler="slurm", detail=detail)
