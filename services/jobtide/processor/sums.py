"""Totals by group, which add up to the same whatever the order and the partitions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jobtide.bus.events import JobEfficiency
from jobtide.processor.rules import Rules

# Floats add differently in different orders, so these are summed as whole thousandths.
IN_THOUSANDTHS = frozenset({"cputime", "wallclocktime", "corewallclocktime"})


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
            mine[name] = mine.get(name, 0) + value


def base_path(scheduler: str, site: str, pool: str, rules: Rules) -> str:
    root = "condor" if scheduler == "htcondor" else scheduler
    return f"{root}.{rules.part(site)}.{rules.part(pool)}"


def add_jobs(sums: Sums, origin: str, jobs: Iterable[JobEfficiency], rules: Rules) -> None:
    # Totalling jobs that share all their names once saves doing it for each kind of group.
    alike: defaultdict[tuple[str | None, ...], list[JobEfficiency]] = defaultdict(list)
    on_host: defaultdict[tuple[str | None, ...], list[JobEfficiency]] = defaultdict(list)
    for job in jobs:
        alike[job.site, job.pool, job.owner, job.account, job.schedd].append(job)
        on_host[job.site, job.pool, job.host].append(job)
    for batches, kinds in (
        (alike, ("metrics", "owner", "account", "schedd")),
        (on_host, ("host",)),
    ):
        for batch in batches.values():
            first, totals = batch[0], job_totals(batch)
            base = base_path(first.scheduler, first.site, first.pool, rules)
            for kind in kinds:
                if kind == "metrics":
                    sums.add(Group(origin, base, kind), totals)
                elif kind in rules.settings.metrics.groups and (name := getattr(first, kind)):
                    sums.add(Group(origin, base, kind, rules.part(name)), totals)


def job_totals(jobs: Sequence[JobEfficiency]) -> dict[str, float]:
    cores = measured = measured_cores = cpu = window = core_window = 0
    for job in jobs:
        cores += job.cores
        if job.cpu_seconds is not None and job.window_seconds is not None:
            thousandths = round(1000 * job.window_seconds)
            measured += 1
            measured_cores += job.cores
            cpu += round(1000 * job.cpu_seconds)
            window += thousandths
            core_window += job.cores * thousandths
    totals: dict[str, float] = {"cores": cores, "measuredcores": measured_cores}
    if measured:
        totals |= {"cputime": cpu, "wallclocktime": window, "corewallclocktime": core_window}
    return totals
