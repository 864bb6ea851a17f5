"""A run's totals across its nodes: JobUsage while it runs, and FinishedJob at its end."""

from jobtide.events import FinishedJob, JobUsage, all_known
from jobtide.events.field_types import MAX_TEXT_CHARS, MAX_TOTAL_BYTES
from jobtide.processors.step_aggregator.allocations import NodeAllocation
from jobtide.processors.step_aggregator.runs import JobRun


def job_usage(run: JobRun, cycle: int, poll_id: str, now: float) -> JobUsage | None:
    """What the run holds and uses at the broker's time `now`. None if it uses no node."""
    by_node = {node: each for node, each in sorted(run.allocations.items()) if each.is_in_use()}
    if not by_node:
        return None
    allocations = by_node.values()
    silent_nodes = tuple(node for node, each in by_node.items() if each.is_silent(now))
    used_cores = rss_bytes = None
    # A silent node's present use is unknown, and so is the job's.
    if not silent_nodes:
        used_cores = all_known([each.used_cores for each in allocations])
        rss_bytes = _total_bytes([each.rss_bytes for each in allocations])
    return JobUsage(
        cycle=cycle,
        poll_id=poll_id,
        scheduler=run.scheduler,
        site=run.site,
        cluster=run.cluster,
        job_id=run.job_id,
        user=run.user,
        start_epoch=min(each.start_epoch for each in allocations),
        nodes=tuple(by_node),
        node_cores=tuple(each.cores for each in allocations),
        node_cpu_seconds=tuple(each.cpu_seconds for each in allocations),
        node_window_seconds=tuple(map(_window_seconds, allocations)),
        silent_nodes=silent_nodes,
        used_cores=used_cores,
        rss_bytes=rss_bytes,
        memory_limit_bytes=_total_bytes([each.memory_limit_bytes for each in allocations]),
        gpus=all_known([each.gpus for each in allocations if each.gpus is not None]),
    )


def finished_job(run: JobRun, default_site: str) -> FinishedJob:
    """The run's record. Times add up over all allocations; sizes over each node's latest."""
    latest = run.allocations.values()
    used = run.time_used()
    site = run.site or default_site
    return FinishedJob(
        scheduler=run.scheduler,
        site=site,
        pool=run.cluster,
        job_id=run.job_id,
        status="ended",
        user=run.user,
        run_site=site.lower()[:MAX_TEXT_CHARS],
        hosts=tuple(sorted(run.allocations)),
        start_epoch=run.start_epoch,
        end_epoch=used.end_epoch,
        cores=all_known([each.cores for each in latest]),
        core_seconds=used.core_seconds,
        cpu_seconds=used.cpu_seconds,
        runtime_seconds=max(used.end_epoch - run.start_epoch, 0),
        memory_requested_bytes=_total_bytes([each.memory_limit_bytes for each in latest]),
        memory_used_bytes=_total_bytes([each.max_rss_bytes or None for each in latest]),
    )


def _window_seconds(allocation: NodeAllocation) -> float | None:
    """The time over which its CPU seconds were counted."""
    if allocation.cpu_seconds is None:
        return None
    return max(allocation.epoch - allocation.start_epoch, 0)


def _total_bytes(sizes: list[int | None]) -> int | None:
    """The sum, unless it is unknown or more than an event may hold."""
    total = all_known(sizes)
    return None if total is None or total > MAX_TOTAL_BYTES else total
