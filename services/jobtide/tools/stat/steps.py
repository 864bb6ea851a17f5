"""Finding a job's step statistics, on the bus or in what watchers printed."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from jobtide.events import Event, NodeEvent, StepStats
from jobtide.events.codec import to_json_line
from jobtide.processors.step_aggregator.jobs import JobRuns
from jobtide.runtime.errors import JobtideError
from jobtide.runtime.settings import Settings
from jobtide.tools.search import events_in, find_events, slurm_key
from jobtide.tools.stat.table import last_of_each, stat_table


def print_steps(
    settings: Settings, job: str, files: Sequence[Path], cluster: str | None, as_json: bool
) -> None:
    """`job` is JOB or JOB.STEP. Raises JobtideError if no such step is found."""
    job_id, _, step = job.partition(".")
    stats = step_stats(events_in(files)) if files else _steps_on_bus(settings, job_id)
    wanted = [
        each
        for each in last_of_each(stats)
        if each.job_id == job_id and step in ("", each.step) and cluster in (None, each.cluster)
    ]
    if not wanted:
        where = "these files" if files else f"the topic {settings.topics.prefix}steps"
        raise JobtideError(f"no step of {job} was found in {where}")
    if as_json:
        sys.stdout.buffer.writelines(map(to_json_line, wanted))
    else:
        print(stat_table(wanted))


def _steps_on_bus(settings: Settings, job_id: str) -> list[StepStats]:
    key = slurm_key(settings, job_id)
    return find_events(settings, "steps", StepStats, key, lambda last: last.job_start_epoch)


def step_stats(events: Iterable[Event]) -> list[StepStats]:
    """The steps of each job's last run, from recorded events, as of the last of them."""
    jobs: defaultdict[str, JobRuns] = defaultdict(JobRuns)
    now = 0.0
    for event in sorted((e for e in events if isinstance(e, NodeEvent)), key=lambda e: e.epoch):
        job, now = jobs[event.key()], event.epoch
        job.apply(event, offset=0, timestamp=now, stale_seconds=math.inf)
        if surplus := job.surplus_run():
            job.drop(surplus)
    runs = [job.latest for job in jobs.values()]
    return [each for run in runs for each in run.stats((name for name, _ in run.steps), now)]
