"""A job's CPU measurement: how the kernel's figures give one, and when one is believed."""

from jobtide.events import Finding, FindingKind, JobEfficiency, JobUsage, all_known
from jobtide.metrics.rules import Rules
from jobtide.metrics.schedd_sample import CpuMeasurement

# A cgroup is made a moment before its first process, which makes a shorter window mostly noise.
_MIN_WINDOW_SECONDS = 1


def kernel_measurement(usage: JobUsage) -> CpuMeasurement | None:
    """The job's CPU time over all its nodes, or None if a node is silent or has no sample."""
    cpu_seconds = all_known(usage.node_cpu_seconds)
    windows = [window or 0 for window in usage.node_window_seconds]
    if usage.silent_nodes or cpu_seconds is None or min(windows) < _MIN_WINDOW_SECONDS:
        return None
    # The windows are weighted, so that cores × window is the sum over the nodes.
    weights = [cores or 1 for cores in usage.node_cores]
    window = sum(n * each for n, each in zip(weights, windows, strict=True)) / sum(weights)
    return CpuMeasurement(cpu_seconds, window, "kernel")


def apply_measurement(
    event: JobEfficiency, measured: CpuMeasurement | None, rules: Rules
) -> Finding | None:
    """Put the measurement into the event. If it is overuse, return a finding instead."""
    if measured is None or event.cores is None:
        return None
    if rules.is_overuse(measured, event.cores):
        detail = (
            f"{measured.cpu_seconds:.0f} CPU s in {measured.window_seconds:.0f} s "
            f"on {event.cores} cores, says the {measured.witness}"
        )
        return Finding(
            cycle=event.cycle,
            kind=FindingKind.OVERUSE,
            scheduler=event.scheduler,
            pool=event.pool,
            job_id=event.job_id,
            detail=detail,
        )
    event.cpu_seconds, event.window_seconds, event.witness = measured
    if core_seconds := event.cores * measured.window_seconds:
        event.efficiency_percent = 100 * measured.cpu_seconds / core_seconds
    return None
