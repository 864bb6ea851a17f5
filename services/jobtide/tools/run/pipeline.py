"""`jobtide run`: the central services in one process."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from jobtide.bus.consumer import consume
from jobtide.bus.embedded import embedded_broker
from jobtide.bus.polls import keep_polling
from jobtide.bus.publisher import Publisher
from jobtide.bus.reader import Reader
from jobtide.bus.stage import Service
from jobtide.bus.topics import ensure_topics
from jobtide.cli.history import poll_history
from jobtide.cli.nodes import simulate_nodes
from jobtide.cli.options import SERVICE, SOURCE, options, serve_health, settings_from
from jobtide.cli.questions import Show, live_table
from jobtide.consumers.graphite_forwarder import service as graphite_forwarder
from jobtide.events import Metric
from jobtide.events.catalogue import TOPICS
from jobtide.metrics.paths import line
from jobtide.processors.processor import service as processor
from jobtide.processors.step_aggregator import service as step_aggregator
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.schedule import cycle_at, cycles
from jobtide.runtime.settings import AGGREGATOR, POLLERS, Settings
from jobtide.runtime.signals import stop_on_signals
from jobtide.sources.condor.interface import AdSource
from jobtide.sources.selection import ad_source, poll_of, pool_source
from jobtide.tools.run.supervisor import Supervisor
from jobtide.tools.top.idlest import CycleCollector

log = logging.getLogger(__name__)


_OUTGROWN = (
    "the pool has outgrown the embedded broker, which keeps 5 MB a partition and has dropped "
    "events: give --kafka, or raise topics.partitions"
)


@click.command()
@options(*SOURCE, "graphite", *SERVICE, "legacy")
@click.option("--cycles", "count", type=click.IntRange(1), metavar="N", help="End after N cycles.")
def run(slots: Path | None, jobs: Path | None, count: int | None, **flags: Any) -> int:
    """Run the whole pipeline, on an embedded broker unless Kafka is set."""
    settings = settings_from(flags)
    if slots or jobs:
        settings = replace(settings, demo=False)
    has_pool = slots or jobs or settings.pools or settings.demo or not settings.has_nodes
    sources = {poller: ad_source(settings, flags, slots, jobs) for poller in POLLERS if has_pool}
    started = (*map(settings.poller_name, sources), *([AGGREGATOR] if settings.has_nodes else []))
    expect = settings.processor.expect or started
    settings = replace(settings, processor=replace(settings.processor, expect=expect))
    with contextlib.ExitStack() as stack:
        is_embedded = "bootstrap.servers" not in settings.kafka
        if is_embedded:
            settings = stack.enter_context(embedded_broker(settings))
        ensure_topics(settings, TOPICS, settings.topics.create)
        reader = stack.enter_context(Reader(settings, "metrics", since=None))
        show = stack.enter_context(_display(settings))
        supervisor = stack.enter_context(Supervisor(settings.interval, stop_on_signals()))
        first = cycle_at(time.time(), settings.interval)
        _add_services(supervisor, sources, settings, first)
        # On the embedded broker its cursors would move past events that nobody keeps.
        if not (is_embedded or slots or jobs or count) and has_pool:
            poller = partial(poll_history, pool_source(settings, flags), settings, supervisor.stop)
            supervisor.add("history-poller", poller)
        serve_health(settings, list(supervisor.health.values()))
        supervisor.start()
        _watch(supervisor, reader, CycleCollector(first), show, count, is_embedded)
        if supervisor.stop.is_set():
            return 0
        if settings.graphite.address:
            supervisor.finish("graphite-forwarder")
        return int(supervisor.count("source_failures") + supervisor.count("cycles_empty") > 0)


def _add_services(
    supervisor: Supervisor, sources: dict[str, AdSource], settings: Settings, first: int
) -> None:
    stop = supervisor.stop

    def poller(health: Health) -> None:
        name, poll = health.service, poll_of(health.service, sources[health.service], settings)
        rounds = cycles(settings.interval, stop, first)
        keep_polling(Publisher(settings, health), settings.poller_name(name), poll, rounds, health)

    def consumer(make: Callable[[Settings, Health], Service], health: Health) -> None:
        consume(
            make(settings, health), settings, health, stop, supervisor.finishing[health.service]
        )

    for name in sources:
        supervisor.add(name, poller)
    if settings.demo:
        # Before the aggregator starts, so that the first cycle has the nodes too.
        health = Health("node-watcher", settings.interval)
        simulate_nodes(settings, Publisher(settings, health), health, None)
        supervisor.add(
            "node-watcher", lambda h: simulate_nodes(settings, Publisher(settings, h), h, stop)
        )
    if settings.has_nodes:
        supervisor.add(AGGREGATOR, partial(consumer, step_aggregator.service))
    supervisor.add("processor", partial(consumer, processor.service))
    if settings.graphite.address:
        supervisor.add("graphite-forwarder", partial(consumer, graphite_forwarder.service))


def _watch(
    supervisor: Supervisor,
    reader: Reader,
    collector: CycleCollector,
    show: Show,
    count: int | None,
    is_embedded: bool,
) -> None:
    """Show each cycle as it comes off the bus, until there were `count` or we are stopped."""
    shown = 0
    while not supervisor.stop.is_set():
        metric = reader.poll(0.1)
        if isinstance(metric, Metric):
            if values := collector.add(metric):
                show(metric.cycle, values)
                shown += 1
            if shown != count:
                continue
        supervisor.check()
        if is_embedded and supervisor.count("offsets_lost") + reader.lost:
            raise OutageError(_OUTGROWN)
        is_level = shown >= supervisor.count("cycles_written")
        if count and shown + (supervisor.count("cycles_empty") if is_level else 0) >= count:
            return


@contextlib.contextmanager
def _display(settings: Settings) -> Iterator[Show]:
    if sys.stdout.isatty():
        with live_table(settings, since=None) as show:
            yield show
    elif settings.graphite.address:
        yield lambda cycle, values: log.info("cycle %d: %d points", cycle, len(values))
    else:
        yield _print_lines


def _print_lines(cycle: int, values: dict[str, float]) -> None:
    sys.stdout.buffer.write("".join(line(p, values[p], cycle) for p in sorted(values)).encode())
    sys.stdout.buffer.flush()
