"""Every finding must be true, and a job that is known to idle must get one."""

from tests.truth.job_points import account_paths, jobs_around
from tests.truth.loads import LOADS
from tests.truth.points import clock, is_complete
from tests.truth.recording import IDLE_SECONDS, INTERVAL

_OF_SOURCES = ("source_down", "poller_missing", "late_events", "cycle_gap")


def check_findings(recording, results):
    findings = [each for each in results.raw["findings"] if _is_in_run(recording, each["cycle"])]
    for finding in findings:
        if not _is_true(recording, results, finding):
            where = f"{clock(finding['cycle'] or 0)} {finding['kind']} of {finding['job_id']}"
            yield f"{where} is false: {finding['detail']}"
    sleeping = LOADS["sleeping"]
    measured = [cycle for cycle in recording.cycles if _has_figure(results, sleeping, cycle)]
    idle = [each["job_id"] for each in findings if each["kind"] == "idle_cores"]
    is_named = any(
        ad["GlobalJobId"] in idle for ad in recording.history if ad["AcctGroup"] == sleeping.account
    )
    if len(measured) * INTERVAL > IDLE_SECONDS + 2 * INTERVAL and not is_named:
        yield "the sleeping job has no idle_cores finding"
    for letter in results.raw["dead_letters"]:
        yield f"a dead letter: {letter}"
    for crash in results.raw["crashes"]:
        yield f"a service failed: {crash}"


def _is_in_run(recording, cycle):
    return cycle is None or cycle <= recording.cycles[-1]


def _has_figure(results, load, cycle):
    account, now = account_paths(load)
    return {f"{account}.efficiency", f"{now}.cores_used"} & results.cycles[cycle].keys()


def _is_true(recording, results, finding):
    kind, cycle = finding["kind"], finding["cycle"]
    if cycle is None:
        return False
    if kind in _OF_SOURCES:
        return recording.is_starting(cycle) or not is_complete(results, cycle)
    job = next((job for job in jobs_around(recording, cycle) if job.id == finding["job_id"]), None)
    if job is None or job.load is None:
        return False
    if kind == "job_only":
        return not job.is_joined and bool(job.ads)
    if kind == "slot_only":
        return not job.is_joined and bool(job.slots)
    if kind == "idle_cores":
        since = cycle - IDLE_SECONDS
        # The clock starts with the run's first figure, which is checked as a point.
        had_figure = any(
            _has_figure(results, job.load, each)
            for run in job.runs
            for each in recording.cycles
            if run.start - INTERVAL < each <= since
        )
        used = [run.cores_used(run.start + 10, cycle, (10,))[0] for run in job.runs]
        return had_figure and min(used) < job.load.cores / 2
    return False
