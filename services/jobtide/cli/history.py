"""Commands about finished jobs."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import click

from jobtide.cli.options import FILE, SERVICE, options, serve_health, settings_from
from jobtide.cli.services import exit_status, sink_for
from jobtide.events import FindingKind, FinishedJob
from jobtide.producers.history_poller.ads import HistoryAd, finished_job, history_query
from jobtide.producers.history_poller.cursor import Cursor, Cursors, news_in, request_after
from jobtide.producers.history_poller.service import HistoryPoller
from jobtide.runtime.errors import InputError, require_extra
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Pool, Settings
from jobtide.runtime.signals import stop_on_signals
from jobtide.runtime.state import claim_state_file, load_state, save_state
from jobtide.sources.condor.files import AdFile
from jobtide.sources.condor.interface import Answer, HistorySource
from jobtide.sources.selection import pool_of_files, pool_source

log = logging.getLogger(__name__)

_DATE = click.DateTime(["%Y-%m-%d"])
# A whole history takes longer to read than a poll may.
_REPORT_PATIENCE = 10
_PROGRESS_JOBS = 50_000


def poll_history(
    source: HistorySource,
    settings: Settings,
    stop: threading.Event | None,
    health: Health,
    to_stdout: bool = False,
) -> None:
    """Until `stop`; without it, once. Printing leaves the cursors alone: Kafka has nothing yet."""
    sink = sink_for(settings, health, to_stdout)
    if to_stdout:
        poller = HistoryPoller(source, sink, settings, health, Cursors(), lambda cursors: None)
    else:
        name = settings.topics.prefix + settings.poller_name("history-poller")
        path = claim_state_file(settings.state_directory, f"{name}.json")
        cursors = load_state(path, Cursors)
        poller = HistoryPoller(source, sink, settings, health, cursors, partial(save_state, path))
    return poller.once() if stop is None else poller.run(stop)


@click.command()
@options("pool", "site", "demo", *SERVICE, "state", "once", "print")
def history_poller(once: bool, to_stdout: bool, **flags: Any) -> int:
    """Publish every job that leaves a schedd's queue."""
    settings = settings_from(flags)
    source, health = pool_source(settings, flags), Health("history-poller", settings.interval)
    serve_health(settings, [health])
    poll_history(source, settings, None if once else stop_on_signals(), health, to_stdout)
    return exit_status(health) if once else 0


@click.command()
@click.option("--out", type=FILE, metavar="DIR", required=True, help="Where to write the report.")
@click.option("--history", type=FILE, metavar="FILE", help="condor_history -json or -long.")
@click.option("--days", type=click.FloatRange(0.001, 10_000), help="How far back to go [7].")
@click.option("--from", "first", type=_DATE, metavar="DATE", help="The first day, as YYYY-MM-DD.")
@click.option("--to", "last", type=_DATE, metavar="DATE", help="The last day, as YYYY-MM-DD.")
@options("now", "pool", "demo", "kafka")
def report(
    out: Path,
    history: Path | None,
    days: float | None,
    first: datetime | None,
    last: datetime | None,
    now: int | None,
    **flags: Any,
) -> int:
    """Write a report of finished jobs, from the bus, a pool or a file."""
    settings = settings_from(flags)
    start, end = period(days, first, last, now or int(time.time()))
    if history and (flags["pool"] or flags["demo"]):
        raise InputError("give --history or a pool, not both")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    for module in ("matplotlib", "jinja2"):
        require_extra(module, "report")
    from jobtide.tools.report.files import write_report
    from jobtide.tools.report.tally import Tally

    missing: list[str] = []
    failed: list[str] = []
    if history:
        source = f"the file {history.name}"
        jobs = _from_file(history, pool_of_files(settings, flags), settings, missing)
    elif flags["pool"] or flags["demo"]:
        source = "simulated history" if settings.demo else f"the schedds of {flags['pool']}"
        jobs = _from_pool(pool_source(settings, flags), int(start), settings, missing, failed)
    else:
        source = f"the topic {settings.topics.prefix}history"
        jobs = _from_bus(settings, start)
    summary = write_report(_with_progress(jobs), Tally(start, end), out, source, missing)
    for problem in summary["missing"]:
        log.warning("%s", problem)
    click.echo(f"{summary['jobs']:,} jobs in {out / 'index.html'}")
    return int(bool(failed))


def period(
    days: float | None, first: datetime | None, last: datetime | None, now: int
) -> tuple[float, float]:
    """Dates are whole days of the local time zone."""
    if first and days:
        raise InputError("give --from or --days, not both")
    try:
        # Just short of midnight, so that two months never share a job.
        end = (last + timedelta(days=1)).timestamp() - 0.001 if last else now
        start = first.timestamp() if first else round(end) - 86400 * (days or 7)
    except (OverflowError, ValueError):
        raise InputError("a date is out of range") from None
    if not start < end:
        raise InputError("--from lies after the end of the period")
    return start, end


def _from_file(
    path: Path, pool: Pool, settings: Settings, missing: list[str]
) -> Iterator[FinishedJob]:
    file = AdFile(path, history_query(settings))
    found = unusable = 0
    for ad in file:
        if job := finished_job(ad, pool, settings):
            found += 1
            yield job
        else:
            unusable += 1
    if unusable and not found:
        needed = "GlobalJobId, EnteredCurrentStatus and JobStatus 3 or 4"
        raise InputError(
            f"{path}: holds no finished job, with {needed}: is it from condor_history?"
        )
    if unusable + file.skipped:
        missing.append(f"{unusable + file.skipped:,} entries of the file are no finished jobs.")


def _from_pool(
    source: HistorySource, start: int, settings: Settings, missing: list[str], failed: list[str]
) -> Iterator[FinishedJob]:
    cursor, timeout = Cursor(epoch=start), _REPORT_PATIENCE * settings.query_timeout_seconds

    def read(schedd: str) -> Answer[HistoryAd]:
        return source.read_history(schedd, history_query(settings), request_after(cursor), timeout)

    lists, schedds = source.find_schedds()
    with ThreadPoolExecutor(settings.condor.parallel) as threads:
        for answers in (lists, threads.map(read, schedds)):
            for answer in answers:
                if answer.error:
                    failed.append(answer.name)
                    missing.append(f"The jobs of {answer.name} are missing: {answer.error}.")
                news = news_in(answer, cursor, settings)
                missing += [
                    each.detail for each in news.findings if each.kind == FindingKind.ODD_AD
                ]
                yield from news.jobs


def _from_bus(settings: Settings, start: float) -> Iterator[FinishedJob]:
    from jobtide.bus.reader import Reader

    # A job is published after it ends; the day is for clocks that differ.
    with Reader(settings, "history", since=start - 86400) as reader:
        yield from (event for event in reader.to_end() if isinstance(event, FinishedJob))


def _with_progress(jobs: Iterable[FinishedJob]) -> Iterator[FinishedJob]:
    count = 0
    for count, job in enumerate(jobs, 1):
        if count % _PROGRESS_JOBS == 0:
            print(
                f"read {count:,} jobs", end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr
            )
        yield job
    if count >= _PROGRESS_JOBS:
        print(f"read {count:,} jobs; drawing", file=sys.stderr)
