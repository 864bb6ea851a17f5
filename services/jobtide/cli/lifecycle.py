"""Commands about tasks, and the reporting half of `wrap`."""

import hashlib
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from jobtide.bus.sink import Printer, deliver
from jobtide.cli.options import FILE, options, serve_health, settings_from
from jobtide.cli.services import exit_status, sink_for
from jobtide.events import Event
from jobtide.producers.lifecycle_reporter.reporter import LogReporter, Progress
from jobtide.runtime.errors import InputError, JobtideError, OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Settings
from jobtide.runtime.signals import stop_on_signals
from jobtide.runtime.state import claim_state_file, load_state, save_state
from jobtide.tools.progress.tasks import Tasks, progress_table

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


@click.command()
@click.option("--log", "logs", type=FILE, multiple=True, required=True, help="A job event log.")
@click.option("--schedd", metavar="NAME", help="The schedd's name, where it is not its host's.")
@options("kafka", "health", "state", "once", "print")
def lifecycle_reporter(
    logs: tuple[Path, ...], schedd: str | None, once: bool, to_stdout: bool, **flags: Any
) -> int:
    """Follow HTCondor job event logs, and publish each job's states."""
    settings = settings_from(flags | {"lifecycle.schedd": schedd})
    health = Health("lifecycle-reporter", settings.interval)
    sink = sink_for(settings, health, to_stdout)
    reporters = {path: _reporter(path, settings, once, to_stdout) for path in logs}
    serve_health(settings, [health])
    stop = stop_on_signals()
    while not stop.is_set():
        health.heartbeat()
        has_news = False
        for path, reporter in reporters.items():
            try:
                has_news |= reporter.step(sink, wait=not once)
                health.clear_failure(str(path))
                health.delivered()
            except OutageError as error:
                health.fail(str(path), str(error))
        if once and not has_news:
            break
        stop.wait(0 if once else _POLL_SECONDS)
    for reporter in reporters.values():
        reporter.save()
    return exit_status(health) if once else 0


def _reporter(path: Path, settings: Settings, once: bool, to_stdout: bool) -> LogReporter:
    if path.is_dir():
        raise InputError(f"{path}: is a folder, not a log")
    if not path.exists():
        if once:
            raise InputError(f"{path}: No such file or directory")
        log.warning("%s does not exist yet", path)
    if to_stdout:
        return LogReporter(path, settings.lifecycle, Progress(), lambda progress: None)
    name = hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:12]
    file_name = f"{settings.topics.prefix}lifecycle-reporter-{name}.json"
    state = claim_state_file(settings.state_directory, file_name)
    return LogReporter(
        path, settings.lifecycle, load_state(state, Progress), partial(save_state, state)
    )


def report_wrapped(
    began: float,
    outcome: Callable[[], dict[str, Any] | None],
    path: str | None,
    flags: dict[str, Any],
    described: dict[str, str | None],
) -> None:
    from jobtide.producers.wrapper.events import WrappedJob

    settings = settings_from(flags)
    job = WrappedJob(os.environ, described, settings.lifecycle)
    unsent = job.started(began)

    def send(events: list[Event]) -> None:
        if path:
            with open(path, "ab", buffering=0) as file:
                deliver(events, Printer(file))
        else:
            # Made anew each time: a long job would hold a connection to the broker for days.
            deliver(events, sink_for(settings, Health("wrap", 1), False))

    def send_start() -> None:
        try:
            send(unsent[:])
            unsent.clear()
        except (JobtideError, OSError) as error:
            log.warning("%s", error)

    # A slow broker must not use up the time for the last events on the first.
    starting = threading.Thread(target=send_start, daemon=True)
    starting.start()
    if ending := outcome():
        starting.join(0.7)
        send(unsent + job.ended(began, ending))


@click.command()
@click.argument("task", required=False)
@click.option(
    "--events", "files", type=FILE, multiple=True, help="JSON lines, in place of the bus."
)
@click.option("--days", type=click.FloatRange(0), help="Read only the last days of the topic.")
@options("kafka", "json", "once")
def progress(
    task: str | None,
    files: tuple[Path, ...],
    days: float | None,
    as_json: bool,
    once: bool,
    **flags: Any,
) -> None:
    """Each task's jobs by state, and its failures. TASK is a task's id, or its number."""
    from jobtide.bus.reader import Reader
    from jobtide.tools.search import events_in

    settings, tasks = settings_from(flags), Tasks()

    def is_wanted(task_id: str) -> bool:
        return task is None or task_id == task or task_id.endswith(f"#{task}")

    def summaries() -> list[dict[str, Any]]:
        return [each for each in tasks.summaries() if is_wanted(each["task_id"])]

    for event in events_in(files):
        tasks.add(event)
    if not files:
        with Reader(
            settings, "lifecycle", since=time.time() - 86400 * days if days else 0
        ) as reader:
            for event in reader.to_end():
                tasks.add(event)
            if sys.stdout.isatty() and not (once or as_json):
                return _watch(reader.poll, tasks, summaries)
    if task and not summaries():
        raise JobtideError(f"no event of the task {task} was found")
    lines = map(json.dumps, summaries()) if as_json else [progress_table(summaries())]
    sys.stdout.writelines(f"{line}\n" for line in lines)
    return None


def _watch(
    poll: Callable[[float], Event | None],
    tasks: Tasks,
    summaries: Callable[[], list[dict[str, Any]]],
) -> None:
    from rich.live import Live
    from rich.text import Text

    stop = stop_on_signals()
    with Live(auto_refresh=False) as live:
        while not stop.is_set():
            table = progress_table(summaries()[-max(live.console.height - 2, 1) :])
            live.update(Text(table, no_wrap=True, overflow="ellipsis"), refresh=True)
            until = time.monotonic() + 1
            while time.monotonic() < until:
                if event := poll(0.2):
                    tasks.add(event)
