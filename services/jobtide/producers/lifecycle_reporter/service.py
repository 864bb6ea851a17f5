"""The lifecycle reporter's loop."""

import hashlib
import logging
import os
from functools import partial
from pathlib import Path

from jobtide.bus.sink import open_sink
from jobtide.producers.lifecycle_reporter.dag_managers import manager_log_of
from jobtide.producers.lifecycle_reporter.reporter import LogReporter, Progress
from jobtide.runtime.context import Context
from jobtide.runtime.errors import InputError, OutageError
from jobtide.runtime.state import claim_state_file, load_state, save_state

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


def run(context: Context) -> None:
    """Report what each log gains. With `once`, end when every log is read to its end."""
    health, once = context.health, context.options.once
    sink = open_sink(context)
    reporters = _reporters(context)
    while not context.stop.is_set():
        health.heartbeat()
        has_new_entries = False
        for path, reporter in reporters.items():
            try:
                has_new_entries |= reporter.step(sink, wait=not once)
                health.clear_failure(str(path))
                health.delivered()
            except OutageError as error:
                health.fail(str(path), str(error))
        if once and not has_new_entries:
            break
        context.stop.wait(0 if once else _POLL_SECONDS)
    for reporter in reporters.values():
        reporter.save()


def _reporters(context: Context) -> dict[Path, LogReporter]:
    """One for each log, and for the log of each DAG's manager, which tells how the DAG ends."""
    reporters = {}
    for path in context.options.logs:
        _check_log(path, context)
        reporters[path] = _reporter(path, context)
    for manager_log in filter(None, map(manager_log_of, context.options.logs)):
        if manager_log not in reporters:
            # Another process may have been given this log, and hold its usual state file.
            reporters[manager_log] = _reporter(manager_log, context, suffix="-manager")
    return reporters


def _check_log(path: Path, context: Context) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder, not a log")
    if not path.exists():
        if context.options.once:
            raise InputError(f"{path}: No such file or directory")
        log.warning("%s does not exist yet", path)


def _reporter(path: Path, context: Context, suffix: str = "") -> LogReporter:
    settings = context.settings
    if context.options.to_stdout:
        return LogReporter(path, settings.lifecycle, Progress(), lambda progress: None)
    name = hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:12]
    file_name = f"{settings.topics.prefix}lifecycle-reporter-{name}{suffix}.json"
    state = claim_state_file(settings.state_directory, file_name)
    return LogReporter(
        path, settings.lifecycle, load_state(state, Progress), partial(save_state, state)
    )
