"""Made-up events of node watchers."""

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart, TaskCounters
from tests.support.ads import NOW

S = "collect.slurm.lab.hpc"
NODES = {"cluster": "hpc", "site": "lab"}


def _common(at, node="a", job="7", step=None, began=-100, scheduler="slurm"):
    return {
        "scheduler": scheduler,
        "cluster": "hpc",
        "node": node,
        "job_id": job,
        "step": step,
        "user": "ana",
        "start_epoch": float(NOW + began),
        "created_epoch": float(NOW + began),
        "epoch": float(NOW + at),
        "interval_seconds": 10.0,
    }


def start(at=-100, cpus=(0, 1), **which):
    return CgroupStart(**_common(at, **which), cpus=cpus)


def sample(at, cpu, tasks=(), kind=CgroupSample, **fields):
    """`at` is relative to NOW; `tasks` are (rank, CPU seconds, RSS)."""
    names = ("node", "job", "step", "began", "scheduler")
    which = {name: fields.pop(name) for name in names if name in fields}
    tasks = tuple(TaskCounters(task=n, cpu_seconds=c, rss_bytes=rss) for n, c, rss in tasks)
    return kind(**_common(at, **which), **{"cores": 2} | fields, cpu_seconds=cpu, tasks=tasks)


def end(at, cpu, **fields):
    return sample(at, cpu, kind=CgroupEnd, **fields)
