"""Reporting a job event log, and summing up its events."""

import tempfile
from pathlib import Path

from msgspec.structs import asdict

from jobtide.events import JobStatus
from jobtide.tools.progress.tasks import Tasks
from jobtide.tools.search import events_in
from tests.support import jobtide


def reported_by_command(log, *flags, **options):
    """The events of `lifecycle-reporter --print`, which must have nothing to complain of."""
    result = jobtide("lifecycle-reporter", "--log", log, "--once", "--print", *flags, **options)
    assert '"Finding"' not in result.stdout, result.stderr
    with tempfile.NamedTemporaryFile("w") as file:
        print(result.stdout, end="", file=file, flush=True)
        return list(events_in([Path(file.name)]))


def summaries(events):
    tasks = Tasks()
    for event in events:
        tasks.add(event)
    return tasks.summaries()


def states_of(task):
    return {state: count for state, count in asdict(task.states).items() if count}


def sequences(events, task_id):
    """Each job's states, in order, as one string."""
    found = {}
    for event in events:
        if isinstance(event, JobStatus) and event.task_id == task_id:
            found.setdefault(event.job, []).append(event.state)
    return {job: " ".join(states) for job, states in found.items()}
