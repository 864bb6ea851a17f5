"""What the kernel's figures mean for a job, and all of a Slurm job's efficiency."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jobtide.events import Finding, FindingKind, Job, JobEfficiency, JobUsage, Slot, all_known
from jobtide.metrics.rules import Rules, Usage, run_start
from jobtide.metrics.sums import Group, Sums, add_hosts, add_jobs, base_path
from jobtide.runtime.settings import AGGREGATOR

# A cgroup is made a moment before its first process, which makes a shorter window mostly noise.
_MIN_WINDOW_SECONDS = 1
# Between the node's clock and the schedd's.
_CLOCK_SLACK_SECONDS = 30


def kernel_usage(job: JobUsage) -> Usage | None:
    """None if any node is silent or has no sample."""
    cpu_seconds = all_known(job.node_cpu_seconds)
    windows = [window or 0 for window in job.node_window_seconds]
    if job.silent_nodes or cpu_seconds is None or min(windows) < _MIN_WINDOW_SECONDS:
        return None
    # Weighted, so that cores × window is the sum over the nodes.
    weights = [cores or 1 for cores in job.node_cores]
    window = sum(n * each for n, each in zip(weights, windows, strict=True)) / sum(weights)
    return Usage(cpu_seconds, window, "kernel")


def covers(kernel: JobUsage, job: Job, held: Sequence[Slot]) -> bool:
    """Whether these are the cgroups of all of the job's present run."""
    is_current = kernel.start_epoch >= (run_start(job) or 0) - _CLOCK_SLACK_SECONDS
    return is_current and len(kernel.nodes) == len(held) and not kernel.silent_nodes


def add_present_use(
    event: JobEfficiency, held: Sequence[Slot], job: Job, kernel: JobUsage | None
) -> None:
    """An HTCondor job's cores, memory and GPUs now: by the kernel, else the slot, else the job."""
    if len(held) == 1:
        slot = held[0]
        cores, rss, gpus = slot.used_cores, slot.rss_bytes, slot.used_gpus
        event.memory_held_bytes, event.gpus = slot.memory_bytes, slot.gpus
    else:
        cores, rss, gpus, event.memory_held_bytes, event.gpus = (
            all_known([getattr(slot, name) for slot in held])
            for name in ("used_cores", "rss_bytes", "used_gpus", "memory_bytes", "gpus")
        )
    if kernel and kernel.used_cores is not None:
        event.used_cores, event.used_cores_witness = kernel.used_cores, "kernel"
    elif cores is not None and cores >= 0:
        event.used_cores, event.used_cores_witness = cores, "slot"
    # HTCondor says 0 until its first sample.
    event.memory_used_bytes = (kernel and kernel.rss_bytes) or rss or job.rss_bytes or None
    event.used_gpus = job.used_gpus if gpus is None else gpus


def measure(event: JobEfficiency, usage: Usage | None, rules: Rules) -> Finding | None:
    """Put the usage into the event, or say why it is not believed."""
    if usage is None or event.cores is None:
        return None
    if rules.is_overuse(usage, event.cores):
        detail = (
            f"{usage.cpu_seconds:.0f} CPU s in {usage.window_seconds:.0f} s "
            f"on {event.cores} cores, says the {usage.witness}"
        )
        return Finding(
            cycle=event.cycle,
            kind=FindingKind.OVERUSE,
            scheduler=event.scheduler,
            pool=event.pool,
            job_id=event.job_id,
            detail=detail,
        )
    event.cpu_seconds, event.window_seconds, event.witness = usage
    if core_seconds := event.cores * usage.window_seconds:
        event.efficiency_percent = 100 * usage.cpu_seconds / core_seconds
    return None


def slurm_efficiency(
    jobs: Iterable[JobUsage], sums: Sums, rules: Rules
) -> tuple[list[JobEfficiency], list[Finding]]:
    """Also adds the jobs to `sums`."""
    events, on_hosts, findings = [], [], []
    counts: Counter[tuple[str, str, str]] = Counter()
    for job in jobs:
        event = JobEfficiency(
            cycle=job.cycle,
            scheduler="slurm",
            site=job.site or rules.settings.nodes.site or "default",
            pool=job.cluster,
            job_id=job.job_id,
            owner=job.user,
            host=job.nodes[0],
            nodes=job.nodes if len(job.nodes) > 1 else (),
            start_epoch=int(job.start_epoch),
            cores=all_known(job.node_cores),
            used_cores=job.used_cores,
            used_cores_witness=None if job.used_cores is None else "kernel",
            memory_held_bytes=job.memory_limit_bytes,
            memory_used_bytes=job.rss_bytes,
            gpus=job.gpus,
        )
        if overuse := measure(event, kernel_usage(job), rules):
            findings.append(overuse)
        counts[event.site, event.pool, "overuse"] += overuse is not None
        counts[event.site, event.pool, "unknown" if job.silent_nodes else "matched"] += 1
        events.append(event)
        on_hosts += [event] if len(job.nodes) == 1 else _by_node(event, job)
    add_jobs(sums, AGGREGATOR, events, rules)
    add_hosts(sums, AGGREGATOR, on_hosts, rules)
    for site, cluster in {key[:2] for key in counts}:
        totals = {name: counts[site, cluster, name] for name in ("matched", "unknown", "overuse")}
        sums.add(Group(AGGREGATOR, base_path("slurm", site, cluster, rules), "join"), totals)
    return events, findings


def _by_node(event: JobEfficiency, job: JobUsage) -> list[JobEfficiency]:
    shares = zip(
        job.nodes, job.node_cores, job.node_cpu_seconds, job.node_window_seconds, strict=True
    )
    return [
        replace(
            event,
            host=node,
            cores=cores,
            cpu_seconds=cpu if event.witness else None,
            window_seconds=window,
        )
        for node, cores, cpu, window in shares
    ]
