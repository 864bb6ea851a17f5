"""Finding one job's events in Kafka, from the id that a user typed."""

import re
from collections.abc import Callable

from jobtide.events import Finding, FinishedJob, JobEfficiency, StepStats
from jobtide.runtime.errors import InputError, JobtideError
from jobtide.runtime.settings import Settings
from jobtide.tools.job.summary import JobEvents
from jobtide.tools.search import find_events, read_events, slurm_key
from jobtide.tools.stat.table import last_of_each

# A whole Kafka key, or a test of keys where the id is only part of one.
KeyFilter = str | Callable[[str], bool]

_CLOCK_SKEW_SECONDS = 3600


def find_job_events(settings: Settings, job_id: str) -> JobEvents:
    """Read the events of a GlobalJobId, a CLUSTER.PROC, or a Slurm job's [CLUSTER#]ID.

    Raises InputError if the id fits several jobs, JobtideError if it fits none, and OutageError
    if Kafka cannot be read.
    """
    is_slurm = re.fullmatch(r"([^#]+#)?\d+", job_id) is not None
    key, since = _key_filter(settings, job_id), _earliest_epoch(job_id)
    efficiencies = read_events(settings, "efficiency", JobEfficiency, key, since)
    steps = []
    if is_slurm:
        steps = find_events(settings, "steps", StepStats, key, lambda step: step.job_start_epoch)
    found_keys = sorted({event.key() for event in (*efficiencies, *steps)})
    if len(found_keys) > 1:
        raise InputError(f"{job_id} could be {' or '.join(found_keys[:5])}")
    if found_keys:
        key = found_keys[0]
    steps = last_of_each(steps)
    ends = {
        end.key(): end
        for history_key in (_slurm_history_keys(key, steps) if is_slurm else [key])
        for end in read_events(settings, "history", FinishedJob, history_key, since)
    }
    findings = read_events(settings, "findings", Finding, key, since)
    if not (efficiencies or ends or steps):
        raise JobtideError(
            f"no job {job_id} found in Kafka: it has not run in a slot, is too old, or is misspelt"
        )
    # A key's last record corrects the earlier ones.
    finished = max(ends.values(), key=lambda end: end.end_epoch, default=None)
    return JobEvents(efficiencies, finished, steps, findings)


def _key_filter(settings: Settings, job_id: str) -> KeyFilter:
    if job_id.isdecimal():
        return slurm_key(settings, job_id)
    if re.fullmatch(r"\d+\.\d+", job_id):
        return lambda key: f"#{job_id}#" in key
    return job_id


def _earliest_epoch(job_id: str) -> int:
    """The time to read from. A GlobalJobId ends in its submit time; other ids give 0."""
    submit_time = job_id.rpartition("#")[2]
    has_submit_time = job_id.count("#") >= 2 and submit_time.isdecimal() and len(submit_time) < 12
    return int(submit_time) - _CLOCK_SKEW_SECONDS if has_submit_time else 0


def _slurm_history_keys(key: KeyFilter, steps: list[StepStats]) -> list[KeyFilter]:
    """The keys that a Slurm job's FinishedJob may have. They end in the job's start time.

    The steps give that time. Once they have expired, any start time matches.
    """
    if steps:
        starts = {f"{step.job_start_epoch:.0f}" for step in steps}
        return [f"{key}#{start}" for start in sorted(starts)]
    matches = key.__eq__ if isinstance(key, str) else key
    return [lambda history_key: matches(history_key.rpartition("#")[0])]
