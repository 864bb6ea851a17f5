"""All the checks of one recording."""

import re

from tests.support.job_logs import assert_readers_agree
from tests.truth.findings import check_findings
from tests.truth.finished import (
    check_finished,
    check_loads,
    check_progress,
    check_reports,
    ended_jobs,
)
from tests.truth.job_points import account_paths
from tests.truth.loads import LOADS
from tests.truth.points import check_points
from tests.truth.recording import PLAIN, PLANTED, WATCHED


def check(recording):
    """Returns the run's figures, and each check's problems."""
    figures, problems = {}, {"the loads": list(check_loads(recording))}
    for name in (PLAIN, WATCHED):
        results = recording.results(name)
        counts, problems[f"points, {name}"] = check_points(recording, results)
        figures |= {f"{what}, {name}": number for what, number in counts.items()}
        figures[f"findings, {name}"] = len(results.raw["findings"])
        problems[f"findings, {name}"] = list(check_findings(recording, results))
        problems[f"progress, {name}"] = list(check_progress(recording, results))
    plain = recording.results(PLAIN)
    figures["finished jobs"] = len(ended_jobs(recording))
    problems["finished jobs"] = list(check_finished(recording, plain))
    problems["reports"] = list(check_reports(recording, plain))

    figures["log events"], problems["the log readers"] = 0, []
    for log in sorted(recording.folder.glob("logs/*.log")):
        try:
            figures["log events"] += assert_readers_agree(log)
        except AssertionError as error:
            problems["the log readers"].append(str(error))

    _, caught = check_points(recording, recording.results(PLANTED))
    problems["the checks themselves"] = []
    for fault, symptom in recording.facts["faults"].items():
        found = sum(bool(re.search(symptom, each)) for each in caught)
        figures[f"wrong points where planted code {fault}"] = found
        if not found:
            problems["the checks themselves"].append(f"none noticed code that {fault}")
    return figures, {name: found for name, found in problems.items() if found}


def loads_table(recording):
    """For each run: its own efficiency, when it got its first figures, and the watcher's error."""
    plain, watched = recording.results(PLAIN), recording.results(WATCHED)
    yield "Run         Seconds  Cores used  First cores_used  First efficiency  Watcher's error"
    for load in LOADS.values():
        for run in recording.runs[load.name]:
            account, now = account_paths(load)
            cycles = [cycle for cycle in recording.cycles if run.start < cycle < run.end]
            ages = [
                next((f"{c - run.start:.0f} s" for c in cycles if path in plain.cycles[c]), "-")
                for path in (f"{now}.cores_used", f"{account}.efficiency")
            ]
            errors = [
                abs(percent - 100 * run.cpu_at(cycle) / (load.cores * (cycle - run.start)))
                for cycle in cycles
                if cycle - run.start >= 60
                and (percent := watched.cycles[cycle].get(f"{account}.efficiency")) is not None
            ]
            error = f"{max(errors):.2f}" if errors else "-"
            seconds = run.end - run.start
            yield (
                f"{load.name:10}{seconds:9.0f}{run.cpu_seconds / seconds:12.3f}"
                f"{ages[0]:>18}{ages[1]:>18}{error:>17}"
            )
