"""Finished jobs, reports and the DAG's progress, against `condor_history` and the loads' logs."""

from collections import Counter
from typing import NamedTuple

from tests.truth.allowed import add_up
from tests.truth.job_points import MIB, TRUNCATED_CPU_SECONDS, load_of
from tests.truth.loads import AP1, DAG_NODES, HOSTS, LOADS, SCHEDDS
from tests.truth.recording import RunLog

_COMPLETED = 4
# A run holds its slot from before its process starts until after it has ended.
_OVERHEAD_SECONDS = 30
# What a load can use after its last line: up to a second of its work, and Python's exit.
_UNLOGGED_CPU_SECONDS = 1


class Ended(NamedTuple):
    """A job of `condor_history` that has run in a slot, with the logs of its runs."""

    ad: dict
    runs: list[RunLog]

    @property
    def load(self):
        return load_of(self.ad)

    @property
    def core_seconds(self):
        return self.load.cores * self.ad["RemoteWallClockTime"]

    @property
    def cpu_seconds(self):
        used, runs = sum(run.cpu_seconds for run in self.runs), len(self.runs)
        return max(used - runs * TRUNCATED_CPU_SECONDS, 0), used + runs * _UNLOGGED_CPU_SECONDS

    @property
    def has_failed(self):
        return self.ad["JobStatus"] == _COMPLETED and self.ad["ExitCode"] != 0


def ended_jobs(recording):
    ads = [ad for ad in recording.history if ad["JobStartDate"] and load_of(ad)]
    return [
        Ended(ad, [run for run in recording.runs[load_of(ad).name] if _is_run_of(ad, run)])
        for ad in ads
    ]


def _is_run_of(ad, run):
    return ad["JobStartDate"] - 1 <= run.start <= ad["EnteredCurrentStatus"]


def check_loads(recording):
    """A run in which a load did not do its part proves less than it seems to."""
    for load in LOADS.values():
        is_kept_waiting = load.pool is None or "hold" in load.commands
        expected = 0 if is_kept_waiting else len(load.runs)
        if (found := len(recording.runs[load.name])) != expected:
            yield f"{load.name} ran {found} times, and should have run {expected} times"
    for job in ended_jobs(recording):
        if not job.ad["LastRemoteHost"].endswith(HOSTS[job.load.pool]):
            yield f"{job.load.name} ran on {job.ad['LastRemoteHost']}"
        logged = sum(run.end - run.start for run in job.runs)
        charged = job.ad["RemoteWallClockTime"]
        if not logged - len(job.runs) <= charged <= logged + len(job.runs) * _OVERHEAD_SECONDS:
            yield f"{job.load.name} logged {logged:.0f} s, and was charged {charged} s"


def _differences(where, found, expected):
    """An expected value is exact, or a pair of bounds."""
    for name, right in expected.items():
        value = found.get(name)
        if isinstance(right, tuple):
            is_right = value is not None and right[0] - 1e-6 <= value <= right[1] + 1e-6
        else:
            is_right = value == right
        if not is_right:
            yield f"{where}: {name} is {value}, and should be {right}"


def check_finished(recording, results):
    events = {each["job_id"]: each for each in results.raw["finished"]}
    for job in ended_jobs(recording):
        ad, load = job.ad, job.load
        expected = {
            "pool": load.pool,
            "status": "completed" if ad["JobStatus"] == _COMPLETED else "removed",
            "account": load.account,
            "cores": load.cores,
            "runs": len(job.runs),
            "core_seconds": job.core_seconds,
            "cpu_seconds": job.cpu_seconds,
            "memory_requested_bytes": load.memory_mib * MIB,
            "end_epoch": ad["EnteredCurrentStatus"],
        }
        if ad["JobStatus"] == _COMPLETED:
            expected |= {"exit_code": ad["ExitCode"], "failed": job.has_failed}
        yield from _differences(load.name, events.pop(ad["GlobalJobId"], {}), expected)
    known = {ad["GlobalJobId"] for ad in recording.history}
    for job_id, event in events.items():
        home = next(pool for pool, own in SCHEDDS.items() if job_id.partition("#")[0] in own)
        if job_id not in known:
            yield f"{job_id} is not in condor_history"
        elif event["core_seconds"] or event["pool"] != home:
            yield f"{job_id} held no slot, and has {event['core_seconds']} s in {event['pool']}"


def _usage(jobs):
    held = sum(job.core_seconds for job in jobs) / 3600
    least, most = (each / 3600 for each in add_up(job.cpu_seconds for job in jobs))
    asked = sum(job.load.memory_mib / 1024 * job.ad["RemoteWallClockTime"] for job in jobs) / 3600
    return {
        "jobs": len(jobs),
        "core_hours": (held, held),
        "cpu_hours": (least, most),
        "unused_core_hours": (held - most, max(held - least, 0)),
        "efficiency_percent": (100 * least / held, 100 * most / held),
        "memory_asked_gib_hours": (asked, asked),
    }


def check_reports(recording, results):
    for name, summary in results.raw["reports"].items():
        where = "the report from the bus" if name == "bus" else f"report --pool {name}"
        if "error" in summary:
            yield f"{where} failed: {summary['error']}"
            continue
        jobs = [job for job in ended_jobs(recording) if name in ("bus", job.load.pool)]
        completed = sum(job.ad["JobStatus"] == _COMPLETED for job in jobs)
        outcomes = {
            "completed": completed,
            "failed": sum(job.has_failed for job in jobs),
            "removed": len(jobs) - completed,
        }
        yield from _differences(where, summary, outcomes | _usage(jobs))
        rows = {row["name"]: row for row in summary["accounts"]}
        for account in sorted({job.load.account for job in jobs}):
            expected = _usage([job for job in jobs if job.load.account == account])
            yield from _differences(f"{where}, {account}", rows.pop(account, {}), expected)
        for account in rows:
            yield f"{where} has a row for {account}, which ran nothing there"


def check_progress(recording, results):
    tasks = {task["task_id"]: task for task in results.raw["progress"]}
    dag = tasks.pop(f"{AP1}#{recording.facts['dag_cluster']}", {})
    nodes = len(DAG_NODES)
    expected = {"jobs": nodes, "done": nodes, "progress_percent": 100, "failures_by_exit_code": {}}
    yield from _differences("the DAG", dag, expected)
    states = +Counter(dag.get("states"))
    yield from _differences("the DAG", {"states": states}, {"states": {"completed": nodes}})
    for ad in recording.history:
        if ad["DAGManJobId"] and f"{AP1}#{ad['ClusterId']}" in tasks:
            yield f"the DAG's node {ad['DAGNodeName']} is a task of its own"
