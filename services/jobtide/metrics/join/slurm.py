"""The join for Slurm, whose jobs are known from the kernel alone."""

from collections import defaultdict

from msgspec.structs import replace

from jobtide.events import JobEfficiency, JobUsage, all_known
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import Totals
from jobtide.metrics.job_totals import add_hosts, add_jobs
from jobtide.metrics.join.measure import apply_measurement, kernel_measurement
from jobtide.metrics.join.observed import Joined, Observed
from jobtide.metrics.rules import Rules
from jobtide.metrics.sums import SeriesGroup
from jobtide.runtime.services import AGGREGATOR


def join_slurm(observed: Observed, rules: Rules, joined: Joined) -> None:
    """Add the efficiencies, findings and sums of the cycle's Slurm jobs to `joined`."""
    events: list[JobEfficiency] = []
    host_shares: list[JobEfficiency] = []
    # The `join` series, by site and cluster.
    counts: defaultdict[tuple[str, str], Totals] = defaultdict(
        lambda: {"matched": 0, "unknown": 0, "overuse": 0}
    )
    for usage in observed.all(JobUsage):
        if usage.scheduler != "slurm":
            continue
        event = _efficiency(usage, rules)
        cluster_counts = counts[event.site, event.pool]
        cluster_counts["unknown" if usage.silent_nodes else "matched"] += 1
        if overuse := apply_measurement(event, kernel_measurement(usage), rules):
            cluster_counts["overuse"] += 1
            joined.findings.append(overuse)
        events.append(event)
        host_shares += _host_shares(event, usage)
    joined.efficiencies += events
    add_jobs(joined.sums, AGGREGATOR, events, rules)
    add_hosts(joined.sums, AGGREGATOR, host_shares, rules)
    for (site, cluster), totals in counts.items():
        base = rules.pool_path("slurm", site, cluster)
        joined.sums.add(SeriesGroup(AGGREGATOR, base, kinds.JOIN.path), totals)


def _efficiency(usage: JobUsage, rules: Rules) -> JobEfficiency:
    """The job's event, as yet without its CPU measurement."""
    return JobEfficiency(
        cycle=usage.cycle,
        scheduler="slurm",
        site=usage.site or rules.settings.nodes.site or "default",
        pool=usage.cluster,
        job_id=usage.job_id,
        owner=usage.user,
        host=usage.nodes[0],
        nodes=usage.nodes if len(usage.nodes) > 1 else (),
        start_epoch=int(usage.start_epoch),
        cores=all_known(usage.node_cores),
        used_cores=usage.used_cores,
        used_cores_witness=None if usage.used_cores is None else "kernel",
        memory_held_bytes=usage.memory_limit_bytes,
        memory_used_bytes=usage.rss_bytes,
        gpus=usage.gpus,
        memory_witness=None if usage.rss_bytes is None else "kernel",
    )


def _host_shares(event: JobEfficiency, usage: JobUsage) -> list[JobEfficiency]:
    """The job split by node, for the host series."""
    if len(usage.nodes) == 1:
        return [event]
    is_measured = event.witness is not None
    shares = zip(
        usage.nodes,
        usage.node_cores,
        usage.node_cpu_seconds,
        usage.node_window_seconds,
        strict=True,
    )
    return [
        replace(
            event,
            host=node,
            cores=cores,
            cpu_seconds=cpu_seconds if is_measured else None,
            window_seconds=window,
        )
        for node, cores, cpu_seconds, window in shares
    ]
