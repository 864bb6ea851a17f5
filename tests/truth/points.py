"""Compare every point of a deployment with all that the run allows for it."""

import re
import time
from collections import Counter, defaultdict

from tests.truth.allowed import ROUNDING, add_up, between, count, name_in_path, pool_path
from tests.truth.job_points import account_paths, job_points, jobs_around
from tests.truth.loads import HOSTS, LOADS, OWNER, SCHEDDS
from tests.truth.queue_points import queue_points
from tests.truth.recording import WATCHED
from tests.truth.status_points import share_points, status_points

# The series that nothing here can confirm, and why.
UNCHECKED = {
    r"jobtide\.source\..*\.seconds": "only the poller knows how long its query took",
}
# A count of nothing may be 0 or a gap. Every other series of a job that is not there must be a gap.
_COUNT = re.compile(
    r".*\.(cores|measuredcores|cores_held|memory_held_bytes|idle|held|running|jobs)"
)
_LIFETIME = ("cores", "measuredcores", "cputime", "wallclocktime", "corewallclocktime")
_NOW = ("cores_used", "cores_held", "memory_used_bytes", "memory_held_bytes", "gpus_held")
SOURCES = [
    *(f"jobtide.source.collector.{pool}" for pool in SCHEDDS),
    *(f"jobtide.source.schedd.{name_in_path(each)}" for own in SCHEDDS.values() for each in own),
]
# No daemon is stopped, but on an overloaded machine a query can miss its deadline.
_MAX_INCOMPLETE_SHARE = 0.1


def is_complete(results, cycle):
    return all(results.cycles[cycle].get(f"{source}.up") == 1 for source in SOURCES)


def clock(epoch):
    return time.strftime("%H:%M:%S", time.gmtime(epoch))


def check_points(recording, results):
    """Returns the counts of what was compared, and the problems."""
    figures, problems = Counter(), []
    for cycle in recording.cycles:
        problems += check_cycle(recording, results, cycle, figures)
    for cycle in results.cycles:
        if cycle < recording.cycles[0] and results.cycles[cycle]:
            problems.append(f"{clock(cycle)} has points, and is before the run")
    settled = [cycle for cycle in recording.cycles if not recording.is_starting(cycle)]
    incomplete = sum(not is_complete(results, cycle) for cycle in settled)
    figures["cycles"], figures["incomplete cycles"] = len(recording.cycles), incomplete
    if incomplete > _MAX_INCOMPLETE_SHARE * len(settled):
        problems.append(f"{incomplete} of {len(settled)} cycles lack a source")
    return figures, problems


def check_cycle(recording, results, cycle, figures):
    points = results.cycles[cycle]
    is_whole = is_complete(results, cycle)
    demands = defaultdict(list)
    for each in _demands(recording, results, cycle):
        demands[each.path].append(each)
    for path in sorted({*points, *demands}):
        value, allowed = points.get(path), demands[path]
        where = f"{clock(cycle)} {path}"
        if value is None:
            if is_whole and (due := [each for each in allowed if each.is_due]):
                yield f"{where} is a gap, and should be {due[0]}"
            continue
        figures["points"] += 1
        if not allowed and value == 0 and _COUNT.fullmatch(path):
            allowed = [between(path, 0, 0, "a count of nothing")]
        if any(re.fullmatch(pattern, path) for pattern in UNCHECKED):
            figures["points without a check"] += 1
        elif not allowed:
            yield f"{where} is {value:.10g}: it has no check, or should be a gap"
        elif broken := [each for each in allowed if not each.admits(value)]:
            yield f"{where} is {value:.10g}, and should be {broken[0]}"
        elif any(len(set(each.ranges)) == 1 and _is_narrow(*each.ranges[0]) for each in allowed):
            figures["points known to within 0.1"] += 1


def _is_narrow(low, high):
    return high - low <= 0.2


def _demands(recording, results, cycle):
    points, is_whole = results.cycles[cycle], is_complete(results, cycle)
    jobs = jobs_around(recording, cycle)
    for job in () if is_whole else jobs:
        job.always_runs = job.is_joined = False
    for source in SOURCES:
        yield between(f"{source}.up", 0, 1, "its meaning")
    if results.name == WATCHED:
        yield between("jobtide.source.nodes.step-aggregator.up", is_whole, 1, "the run", False)
    for schedd in (each for own in SCHEDDS.values() for each in own):
        running = add_up((job.always_runs, 1) for job in jobs if job.schedd == schedd)
        path = f"jobtide.source.schedd.{name_in_path(schedd)}.ads"
        yield count(path, running, "condor_q", has_zeros=True)
    jobs = [job for job in jobs if job.load]
    # A DAG node's two tries share an account. Between them, neither is certain.
    by_load = {job.load: job for job in jobs if job.slots and job.ads}
    for job in by_load.values():
        yield from job_points(job, points, has_watcher=results.name == WATCHED)
    for pool in SCHEDDS:
        yield from status_points(pool, recording.around(cycle))
        yield from share_points(pool, recording, cycle)
        yield from queue_points(
            recording, pool, cycle, lambda each: _has_failed(recording, results, each)
        )
        yield from _join_points(pool, jobs, points, is_whole)
        yield from _group_points(pool, points)


def _has_failed(recording, results, cycle):
    return not (recording.is_starting(cycle) or is_complete(results, cycle))


def _join_points(pool, jobs, points, is_whole):
    top = f"{pool_path(pool)}.join"
    here = [job for job in jobs if job.load.pool == pool]
    # A job that no slot names counts in the home pool of its schedd.
    own = [job for job in jobs if job.schedd in SCHEDDS[pool]]
    counts = {
        "matched": [(job.is_joined, 1) for job in here if job.slots and job.ads],
        "slot_only": [
            (is_whole and job.always_has_slot and not job.ads, 1)
            for job in here
            if not job.is_joined
        ],
        "job_only": [(job.always_runs and not job.slots, 1) for job in own if not job.is_joined],
        "unknown": [(0, 1) for _ in here if not is_whole],
        "overuse": [],
    }
    for name, bounds in counts.items():
        yield count(f"{top}.{name}", add_up(bounds), "condor_status and condor_q", has_zeros=True)
    matched, *others = (points.get(f"{top}.{n}", 0) for n in ("matched", "slot_only", "unknown"))
    named = matched + sum(others)
    coverage = 100 * matched / named if named else 100
    yield between(f"{top}.coverage", coverage, coverage, "the join's counts")


def _group_points(pool, points):
    """Each larger group is the sum of its loads' accounts, which have been checked one by one."""
    top = pool_path(pool)
    loads = [load for load in LOADS.values() if load.pool == pool]
    groups = dict.fromkeys(
        ("metrics", f"owner.{OWNER}", f"host.{name_in_path(HOSTS[pool])}"), loads
    )
    for schedd in {load.schedd for load in loads}:
        groups[f"schedd.{name_in_path(schedd)}"] = [each for each in loads if each.schedd == schedd]
    for group, members in groups.items():
        yield from _sums(
            f"{top}.{group}", _LIFETIME, [account_paths(m)[0] for m in members], points
        )
        yield from _efficiency(f"{top}.{group}", points)
    for group in ("metrics", f"owner.{OWNER}"):
        yield from _sums(f"{top}.now.{group}", _NOW, [account_paths(m)[1] for m in loads], points)
    for load in loads:
        yield from _efficiency(account_paths(load)[0], points)


def _sums(group, names, accounts, points):
    for name in names:
        values = [points[path] for each in accounts if (path := f"{each}.{name}") in points]
        if values:
            total, slack = sum(values), len(values) * ROUNDING
            is_due = total > 0 or not _COUNT.fullmatch(f".{name}")
            yield between(f"{group}.{name}", total - slack, total + slack, "its accounts", is_due)


def _efficiency(group, points):
    cpu, held = points.get(f"{group}.cputime"), points.get(f"{group}.corewallclocktime")
    if cpu is not None and held:
        low, high = (cpu - ROUNDING) / (held + ROUNDING), (cpu + ROUNDING) / (held - ROUNDING)
        yield between(f"{group}.efficiency", 100 * low, 100 * high, "its CPU time and window")
