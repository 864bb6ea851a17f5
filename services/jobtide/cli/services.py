"""The central services, one command each."""

import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import click

from jobtide.bus.sink import Printer, Sink
from jobtide.bus.stage import Service
from jobtide.cli.options import SERVICE, SOURCE, options, serve_health, settings_from
from jobtide.runtime.health import Health
from jobtide.runtime.schedule import cycles
from jobtide.runtime.settings import Settings
from jobtide.runtime.signals import stop_on_signals
from jobtide.sources.selection import ad_source, poll_of


def sink_for(settings: Settings, health: Health, to_stdout: bool) -> Sink:
    if to_stdout:
        return Printer(sys.stdout.buffer)
    from jobtide.bus.publisher import Publisher

    return Publisher(settings, health)


def exit_status(health: Health) -> int:
    """For a single round: 1 if its source or its sink failed."""
    return int(bool(health.failures() or health.counters["source_failures"]))


def _poller(
    name: str, slots: Path | None, jobs: Path | None, once: bool, to_stdout: bool, **flags: Any
) -> int:
    from jobtide.bus.polls import keep_polling

    settings = settings_from(flags)
    poll = poll_of(name, ad_source(settings, flags, slots, jobs), settings)
    health = Health(name, settings.interval)
    sink = sink_for(settings, health, to_stdout)
    serve_health(settings, [health])
    rounds = islice(cycles(settings.interval, stop_on_signals()), 1 if once else None)
    keep_polling(sink, settings.poller_name(name), poll, rounds, health)
    return exit_status(health) if once else 0


def run_consumer(
    name: str, make: Callable[[Settings, Health], Service], settings: Settings
) -> None:
    from jobtide.bus.consumer import consume

    health = Health(name, settings.interval)
    service = make(settings, health)
    serve_health(settings, [health])
    consume(service, settings, health, stop_on_signals())


@click.command()
@options(*SOURCE, *SERVICE, "once", "print")
def slot_poller(**flags: Any) -> int:
    """Publish the pools' slots, each cycle."""
    return _poller("slot-poller", **flags)


@click.command()
@options(*SOURCE, *SERVICE, "once", "print")
def job_poller(**flags: Any) -> int:
    """Publish the schedds' running jobs, each cycle."""
    return _poller("job-poller", **flags)


@click.command()
@options("pool", "site", "demo", *SERVICE, "legacy")
def processor(**flags: Any) -> None:
    """Join slots and jobs, and publish efficiency and metrics."""
    from jobtide.processors.processor.service import service

    run_consumer("processor", service, settings_from(flags))


@click.command()
@options("graphite", *SERVICE)
def graphite_forwarder(**flags: Any) -> None:
    """Forward the metrics to carbon."""
    from jobtide.consumers.graphite_forwarder.service import service

    run_consumer("graphite-forwarder", service, settings_from(flags))
