"""Commands that answer an operator's daily questions. They only read."""

import contextlib
import json
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from jobtide.bus.reader import Reader
from jobtide.cli.options import SERVICE, listen_on, options, serve_health, settings_from
from jobtide.events import Finding, FinishedJob, JobEfficiency, Metric, StepStats
from jobtide.runtime.errors import InputError, JobtideError, OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Settings
from jobtide.runtime.signals import stop_on_signals
from jobtide.tools.job.summary import JobEvents, as_text, explain
from jobtide.tools.search import find_events, read_events, slurm_key
from jobtide.tools.stat.table import last_of_each
from jobtide.tools.top.idlest import CycleCollector, IdlestJobs

Show = Callable[[int, dict[str, float]], None]

_LOOK_BACK_CYCLES = 4


@contextlib.contextmanager
def live_table(settings: Settings, since: float | None) -> Iterator[Show]:
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    from jobtide.tools.top.table import cycle_view

    jobs = IdlestJobs()
    footer = Text(f"\nKafka at {settings.kafka['bootstrap.servers']}", "dim")
    with (
        Reader(settings, "efficiency", since=since) as reader,
        Live("waiting for a cycle", auto_refresh=False) as live,
    ):

        def show(cycle: int, values: dict[str, float]) -> None:
            # A cycle's jobs are on the bus before its metrics.
            for event in reader.to_present():
                if isinstance(event, JobEfficiency):
                    jobs.add(event)
            view = cycle_view(cycle, values, settings.graphite.prefix, jobs.of(cycle))
            live.update(Group(view, footer), refresh=True)

        live.refresh()
        yield show


def _whole_cycles(
    settings: Settings,
    since: float,
    stop: threading.Event | None,
    turn: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, dict[str, float]]]:
    """The last one on the bus, then until `stop` each new one."""
    collector, latest = CycleCollector(), None
    with Reader(settings, "metrics", since=since) as reader:
        for event in reader.to_end():
            if isinstance(event, Metric) and (values := collector.add(event)):
                latest = event.cycle, values
        if latest:
            yield latest
        while stop and not stop.is_set():
            turn()
            if isinstance(metric := reader.poll(0.2), Metric) and (values := collector.add(metric)):
                yield metric.cycle, values


@click.command()
@options("kafka", "interval", "once")
def top(once: bool, **flags: Any) -> None:
    """Owners and jobs by idle cores, and each source's health. Live, on a terminal."""
    settings = settings_from(flags)
    since = time.time() - _LOOK_BACK_CYCLES * settings.interval
    stop = stop_on_signals() if sys.stdout.isatty() and not once else None
    cycles: Iterable[tuple[int, dict[str, float]]] = _whole_cycles(settings, since, stop)
    if stop is None and not (cycles := list(cycles)):
        raise OutageError(
            f"no whole cycle in the last {time.time() - since:.0f} s: is the processor running?"
        )
    with live_table(settings, since) as show:
        for cycle, values in cycles:
            show(cycle, values)


@click.command()
@click.option("--listen", default="127.0.0.1:9118", metavar="HOST:PORT", show_default=True)
@options(*SERVICE)
def prometheus_exporter(listen: str, **flags: Any) -> None:
    """Serve the metrics for Prometheus to scrape, at /metrics."""
    from jobtide.consumers.prometheus_exporter.exporter import Exporter
    from jobtide.runtime.http import PROMETHEUS_TEXT, Response

    settings = settings_from(flags)
    health = Health("prometheus-exporter", settings.interval)
    exporter = Exporter(settings.graphite.prefix, settings.interval)

    def answer(path: str) -> Response:
        if path == "/metrics":
            return 200, PROMETHEUS_TEXT, exporter.page(time.time())
        return 404, "text/plain", b"try /metrics\n"

    listen_on(listen, answer)
    serve_health(settings, [health])
    stop = stop_on_signals()
    while not stop.is_set():
        since = time.time() - _LOOK_BACK_CYCLES * settings.interval
        try:
            for cycle, values in _whole_cycles(settings, since, stop, health.heartbeat):
                exporter.show(cycle, values)
                health.clear_failure("kafka")
                health.delivered()
        except OutageError as error:
            health.fail("kafka", str(error))
            health.heartbeat()
            stop.wait(2)


@click.command()
@click.argument("job_id", metavar="ID")
@options("cluster", "kafka", "json")
def job(job_id: str, as_json: bool, **flags: Any) -> None:
    """Explain one job. ID is a GlobalJobId, CLUSTER.PROC, or a Slurm job id."""
    settings = settings_from(flags)
    events = _events_of(settings, job_id)
    if not (events.efficiencies or events.finished or events.steps):
        raise JobtideError(
            f"job {job_id} is not on the bus: it has not run yet, is too old, or is misspelt"
        )
    story = explain(events, time.time(), settings.interval)
    click.echo(json.dumps(story) if as_json else as_text(story))


def _events_of(settings: Settings, job_id: str) -> JobEvents:
    is_slurm = re.fullmatch(r"([^#]+#)?\d+", job_id) is not None
    key: str | Callable[[str], bool] = job_id
    if job_id.isdecimal():
        key = slurm_key(settings, job_id)
    elif re.fullmatch(r"\d+\.\d+", job_id):
        key = lambda whole: f"#{job_id}#" in whole  # noqa: E731
    # A GlobalJobId ends in the time of submission, before which there is nothing to find.
    submitted = job_id.rpartition("#")[2] if job_id.count("#") >= 2 else ""
    since = int(submitted) - 3600 if submitted.isdecimal() and len(submitted) < 12 else 0
    efficiencies = read_events(settings, "efficiency", JobEfficiency, key, since)
    steps = (
        find_events(settings, "steps", StepStats, key, lambda s: s.job_start_epoch)
        if is_slurm
        else []
    )
    if len(keys := {event.key() for event in (*efficiencies, *steps)}) > 1:
        raise InputError(f"{job_id} could be {' or '.join(sorted(keys)[:5])}")
    key = keys.pop() if keys else key
    steps = last_of_each(steps)
    ends = read_events(
        settings, "history", FinishedJob, _history_key(key, steps) if is_slurm else key, since
    )
    findings = read_events(settings, "findings", Finding, key, since)
    return JobEvents(
        efficiencies, max(ends, key=lambda end: end.end_epoch, default=None), steps, findings
    )


def _history_key(
    key: str | Callable[[str], bool], steps: list[StepStats]
) -> str | Callable[[str], bool]:
    """A Slurm job's history is keyed with its start too, which its steps tell while they last."""
    if steps:
        return f"{key}#{min(step.job_start_epoch for step in steps):.0f}"
    matches = key.__eq__ if isinstance(key, str) else key
    return lambda whole: matches(whole.rpartition("#")[0])
