"""Did all that Kafka accepted, and every job that ended, arrive exactly once for a reader?"""

import csv
from collections import Counter, defaultdict

from jobtide.events import CgroupEnd, JobStatus
from tests.faults.nodes import CPU_SECONDS_PER_CORE

# The findings that say why a cycle has no points.
_EXCUSES = ("cycle_gap", "late_events", "poller_missing", "source_down")


def lost_cycles(accepted, written, findings):
    excused = {finding.cycle for finding in findings if finding.kind in _EXCUSES}
    for cycle in sorted(accepted - written.keys() - excused):
        yield f"{cycle}: Kafka accepted it, and it has neither points nor a finding"


def lost_points(published, stored):
    for cycle, values in published.items():
        if lost := values.keys() - stored.get(cycle, {}).keys():
            yield f"{cycle}: Graphite lacks {len(lost)} points, such as {min(lost)}"


def wrong_ends(allocations, events):
    """Identical copies are one event: delivery is at least once."""
    found = defaultdict(list)
    for event in events:
        if (
            isinstance(event, CgroupEnd)
            and event not in found[event.job_id, event.node, event.step]
        ):
            found[event.job_id, event.node, event.step].append(event)
    for allocation in allocations:
        for step in (None, "0"):
            cpu = [
                end.cpu_seconds for end in found.pop((allocation.job_id, allocation.node, step), [])
            ]
            if cpu != [allocation.cores * CPU_SECONDS_PER_CORE]:
                where = f"step {step} on {allocation.node}"
                yield f"job {allocation.job_id} {where} has ends with CPU times {cpu}"
    for key in found:
        yield f"{key} has an end, and never ran"


def wrong_report(file, condor_ids, allocations):
    """`file` is the jobs.csv of `jobtide report`."""
    with open(file, newline="") as text:
        rows = list(csv.DictReader(text))
    cores = Counter()
    for allocation in allocations:
        cores[allocation.job_id] += allocation.cores
    counted, expected = Counter(row["job_id"] for row in rows), Counter([*condor_ids, *cores])
    for job_id in sorted(counted | expected):
        if counted[job_id] != expected[job_id]:
            yield f"the report counts job {job_id} {counted[job_id]} times"
    for row in rows:
        if held := cores.get(row["job_id"]):
            figures = row["cores"], row["cpu_seconds"]
            if figures != (str(held), str(held * CPU_SECONDS_PER_CORE)):
                yield f"the report gives job {row['job_id']} of {held} cores {figures}"


def wrong_scrapes(scrapes, published):
    for cycle, values in sorted(scrapes):
        if list(values) != sorted(published.get(cycle, {}).values()):
            yield f"{cycle}: the exporter served {len(values)} values that are not the cycle's"


def wrong_lives(removed_ids, events):
    """Of jobs that were submitted on hold and then removed. Events of one id are one event."""
    lives = defaultdict(dict)
    for event in events:
        if isinstance(event, JobStatus):
            lives[event.job_id][event.id] = event.sequence, event.state
    for job_id in removed_ids:
        life = sorted(lives[job_id.rpartition("#")[0]].values())
        if life != [(1, "submitted"), (2, "cancelled")]:
            yield f"job {job_id} has the states {life}"


def wrong_progress(tasks, removed_ids):
    """`tasks` are the lines of `jobtide progress --json`."""
    counted = Counter({task["task_id"]: task["done"] for task in tasks})
    expected = Counter(job_id.rpartition(".")[0] for job_id in removed_ids)
    for task_id in sorted(counted | expected):
        if counted[task_id] != expected[task_id]:
            yield f"progress has {counted[task_id]} of {task_id} done, not {expected[task_id]}"


def wrong_dead_letters(corrupt, letters):
    found = {(letter.topic, letter.partition, letter.offset) for letter in letters}
    for place in sorted(found ^ set(corrupt)):
        yield f"{place} is {'sound, and has a' if place in found else 'corrupt, and has no'} letter"
