"""The rules for the series of running jobs, whichever scheduler they are from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from jobtide.events import JobEfficiency
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import Totals
from jobtide.metrics.rules import Rules
from jobtide.metrics.schedd_sample import is_early
from jobtide.metrics.sums import SeriesGroup, Sums


def add_jobs(sums: Sums, origin: str, jobs: Iterable[JobEfficiency], rules: Rules) -> None:
    """Add the jobs to every kind of group except hosts, of which a job can have several."""
    # Jobs that share all their names are totalled once, and not once for each kind of group.
    for batch in _batches(jobs, attrgetter("site", "pool", "owner", "account", "schedd")):
        first, lifetime, now = batch[0], lifetime_totals(batch), present_totals(batch)
        base = rules.pool_path(first.scheduler, first.site, first.pool)
        sums.add(SeriesGroup(origin, base, kinds.POOL.path), lifetime)
        sums.add(SeriesGroup(origin, base, kinds.NOW_POOL.path), now)
        for kind, name, totals in (
            (kinds.OWNER, first.owner, lifetime),
            (kinds.NOW_OWNER, first.owner, now),
            (kinds.ACCOUNT, first.account, lifetime),
            (kinds.NOW_ACCOUNT, first.account, now),
            (kinds.SCHEDD, first.schedd, lifetime),
        ):
            if name and kind.is_switched_on(rules.settings):
                sums.add(SeriesGroup(origin, base, kind.path, rules.part(name)), totals)


def add_hosts(sums: Sums, origin: str, jobs: Iterable[JobEfficiency], rules: Rules) -> None:
    """Add each job to the group of its `host`."""
    if not kinds.HOST.is_switched_on(rules.settings):
        return
    for batch in _batches(jobs, attrgetter("site", "pool", "host")):
        first = batch[0]
        if first.host:
            base = rules.pool_path(first.scheduler, first.site, first.pool)
            group = SeriesGroup(origin, base, kinds.HOST.path, rules.part(first.host))
            sums.add(group, lifetime_totals(batch))


def _batches(
    jobs: Iterable[JobEfficiency], key: Callable[[JobEfficiency], object]
) -> Iterable[list[JobEfficiency]]:
    batches = defaultdict(list)
    for job in jobs:
        batches[key(job)].append(job)
    return batches.values()


def lifetime_totals(jobs: Sequence[JobEfficiency]) -> Totals:
    """The jobs' cores, and their times in thousandths of a second since their runs began."""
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
    totals: Totals = {}
    if known:
        totals |= {"cores": cores, "measuredcores": measured_cores}
    if measured:
        totals |= {"cputime": cpu, "wallclocktime": window, "corewallclocktime": core_window}
    return totals


def present_totals(jobs: Sequence[JobEfficiency]) -> Totals:
    """What the jobs use now, beside what the same jobs hold, so that the ratio is right."""
    totals: Totals = {}
    cores = [(j.used_cores, j.cores) for j in jobs if j.used_cores is not None and j.cores]
    if cores:
        totals["cores_used"] = sum(round(1000 * used) for used, _ in cores)
        totals["cores_held"] = sum(held for _, held in cores)
    memory = [
        (job.memory_used_bytes, job.memory_held_bytes)
        for job in jobs
        if job.memory_used_bytes is not None
        and job.memory_held_bytes
        and not is_early(job.memory_window_seconds)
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
