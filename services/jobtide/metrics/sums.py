"""Totals by group, which add up to the same whatever the order and the partitions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from jobtide.events import JobEfficiency
from jobtide.metrics.rules import Rules

# Floats add differently in different orders, so these are summed as whole thousandths.
IN_THOUSANDTHS = frozenset(
    {"cputime", "wallclocktime", "corewallclocktime", "cores_used", "gpus_used"}
)


class Group(NamedTuple):
    """The series BASE.KIND[.NAME].*; `origin` is the source that they depend on."""

    origin: str
    base: str
    kind: str
    name: str = ""


class Sums(dict[Group, dict[str, float]]):
    def add(self, group: Group, totals: Mapping[str, float]) -> None:
        if (mine := self.get(group)) is None:
            self[group] = dict(totals)
            return
        for name, value in totals.items():
            known = mine.get(name, 0)
            mine[name] = max(known, value) if name.startswith("longest_") else known + value


def base_path(scheduler: str, site: str, pool: str, rules: Rules) -> str:
    root = "condor" if scheduler == "htcondor" else scheduler
    return f"{root}.{rules.part(site)}.{rules.part(pool)}"


def add_jobs(sums: Sums, origin: str, jobs: Iterable[JobEfficiency], rules: Rules) -> None:
    """To every kind of group but hosts, of which a job can have several."""
    # Totalling jobs that share all their names once saves doing it for each kind of group.
    for batch in _batches(jobs, attrgetter("site", "pool", "owner", "account", "schedd")):
        first, lifetime, now = batch[0], job_totals(batch), present_totals(batch)
        base = base_path(first.scheduler, first.site, first.pool, rules)
        sums.add(Group(origin, base, "metrics"), lifetime)
        sums.add(Group(origin, base, "now.metrics"), now)
        for kind in ("owner", "account", "schedd"):
            if kind in rules.settings.metrics.groups and (name := getattr(first, kind)):
                sums.add(Group(origin, base, kind, rules.part(name)), lifetime)
                if kind != "schedd":
                    sums.add(Group(origin, base, f"now.{kind}", rules.part(name)), now)


def add_hosts(sums: Sums, origin: str, jobs: Iterable[JobEfficiency], rules: Rules) -> None:
    if "host" in rules.settings.metrics.groups:
        for batch in _batches(jobs, attrgetter("site", "pool", "host")):
            if (first := batch[0]).host:
                base = base_path(first.scheduler, first.site, first.pool, rules)
                sums.add(Group(origin, base, "host", rules.part(first.host)), job_totals(batch))


def _batches(
    jobs: Iterable[JobEfficiency], key: Callable[[JobEfficiency], object]
) -> Iterable[list[JobEfficiency]]:
    batches = defaultdict(list)
    for job in jobs:
        batches[key(job)].append(job)
    return batches.values()


def job_totals(jobs: Sequence[JobEfficiency]) -> dict[str, float]:
    known = cores = measured = measured_cores = cpu = window = core_window = 0
    for job in jobs:
        if job.cores is None:
            continue
        known += 1
        cores += job.cores
        if job.cpu_seconds is not None and job.window_seconds is not None:
            thousandths = round(1000 * job.window_seconds)
            measured += 1
            measured_cores += job.cores
            cpu += round(1000 * job.cpu_seconds)
            window += thousandths
            core_window += job.cores * thousandths
    totals: dict[str, float] = {"cores": cores, "measuredcores": measured_cores} if known else {}
    if measured:
        totals |= {"cputime": cpu, "wallclocktime": window, "corewallclocktime": core_window}
    return totals


def present_totals(jobs: Sequence[JobEfficiency]) -> dict[str, float]:
    """Each use beside what the same jobs hold, so that their ratio is right."""
    totals: dict[str, float] = {}
    cores = [(j.used_cores, j.cores) for j in jobs if j.used_cores is not None and j.cores]
    if cores:
        totals["cores_used"] = sum(round(1000 * used) for used, _ in cores)
        totals["cores_held"] = sum(held for _, held in cores)
    memory = [
        (job.memory_used_bytes, job.memory_held_bytes)
        for job in jobs
        if job.memory_used_bytes is not None and job.memory_held_bytes
    ]
    if memory:
        totals["memory_used_bytes"] = sum(used for used, _ in memory)
        totals["memory_held_bytes"] = sum(held for _, held in memory)
    if gpus := [(job.used_gpus, job.gpus) for job in jobs if job.gpus]:
        totals["gpus_held"] = sum(held for _, held in gpus)
        if measured := [(used, held) for used, held in gpus if used is not None]:
            totals["gpus_used"] = sum(round(1000 * used) for used, _ in measured)
            totals["gpus_measured"] = sum(held for _, held in measured)
    return totals
