"""A Slurm job's steps as a table like sstat's."""

from collections.abc import Iterable

from jobtide.events import StepStats
from jobtide.tools.formatting import columns, duration, size

_HEADERS = (
    "JobID State Nodes NTasks MaxRSS MaxRSSNode MaxRSSTask AveRSS MaxVMSize MaxPages "
    "MinCPU MinCPUNode AveCPU Silent"
)


def last_of_each(stats: Iterable[StepStats]) -> list[StepStats]:
    """The latest figures of each step of each job's last run, in sstat's order."""
    latest: dict[tuple[str, str], dict[str, StepStats]] = {}
    for each in stats:
        steps = latest.setdefault((each.cluster, each.job_id), {})
        is_new_run = steps and each.job_start_epoch > max(step.epoch for step in steps.values())
        if is_new_run:
            steps.clear()
        steps[each.step] = each
    return [
        steps[name]
        for _, steps in sorted(latest.items())
        for name in sorted(steps, key=_sstat_order)
    ]


def _sstat_order(step: str) -> tuple[bool, bool, int, str]:
    """A sort key: extern first, then the other named steps, then the numbered ones by number."""
    return step != "extern", step[0].isdigit(), len(step), step


def stat_table(stats: Iterable[StepStats]) -> str:
    rows = [
        (
            f"{each.job_id}.{each.step}",
            "ended" if each.ended else "running",
            each.nodes,
            each.tasks,
            size(each.max_rss_bytes),
            each.max_rss_node,
            each.max_rss_task,
            size(each.ave_rss_bytes),
            size(each.max_virtual_bytes),
            each.max_pages,
            duration(each.min_cpu_seconds),
            each.min_cpu_node,
            duration(each.ave_cpu_seconds),
            ",".join(each.silent_nodes) or None,
        )
        for each in stats
    ]
    return columns([_HEADERS.split(), *rows])
