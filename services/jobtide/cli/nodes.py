"""Commands about nodes and steps."""

import sys
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from jobtide.bus.sink import Sink, deliver
from jobtide.cli.options import FILE, SERVICE, options, serve_health, settings_from
from jobtide.cli.services import run_consumer, sink_for
from jobtide.events import Event, StepStats
from jobtide.runtime.errors import JobtideError, OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.settings import AGGREGATOR, Settings
from jobtide.runtime.signals import stop_on_signals

_LAST_DELIVERY_SECONDS = 3


@click.command()
@click.option("--cgroup-root", metavar="DIR", help="Where cgroups are mounted [/sys/fs/cgroup].")
@click.option("--node", metavar="NAME", help="The node's name in the events [its host name].")
@click.option("--interval", type=float, metavar="S", help="Seconds between samples [10].")
@options("cluster", "demo", "kafka", "health", "state", "once", "print")
def node_watcher(
    cgroup_root: str | None, interval: float | None, once: bool, to_stdout: bool, **flags: Any
) -> None:
    """Publish the start, usage and end of this node's jobs and steps."""
    from jobtide.producers.node_watcher.service import Watcher

    settings = settings_from(flags | {"nodes.cgroup_root": cgroup_root, "nodes.interval": interval})
    health = Health("node-watcher", settings.nodes.interval)
    serve_health(settings, [health])
    if not (settings.demo or once or to_stdout):
        return _watch_through_spool(settings, health)
    sink = sink_for(settings, health, to_stdout)

    def output(events: Iterable[Event], state: Mapping[str, bytes | None]) -> None:
        deliver(events, sink)

    if settings.demo:
        return simulate_nodes(settings, sink, health, None if once else stop_on_signals())
    watcher = Watcher(settings.nodes, output, health, {})
    health.expect_output(())
    return watcher.once() if once else watcher.run(stop_on_signals())


def _watch_through_spool(settings: Settings, health: Health) -> None:
    from jobtide.bus.publisher import Publisher
    from jobtide.bus.spool import Spool
    from jobtide.producers.node_watcher.service import Watcher, host_name
    from jobtide.runtime.state import claim_state_file

    # A step can be read for only about 5 ms after its task ends: no thread may hog that time.
    sys.setswitchinterval(0.0005)
    publisher = Publisher(settings, health)
    name = f"node-watcher-{settings.nodes.name or host_name()}.db"
    spool = Spool(
        claim_state_file(settings.state_directory, name), settings.nodes.spool_bytes, health
    )
    watcher = Watcher(settings.nodes, spool.put, health, spool.state())
    finish = threading.Event()
    sender = threading.Thread(target=spool.keep_delivering, args=(publisher, finish), daemon=True)
    sender.start()
    watcher.run(stop_on_signals())
    finish.set()
    sender.join(_LAST_DELIVERY_SECONDS)


def simulate_nodes(
    settings: Settings, sink: Sink, health: Health, stop: threading.Event | None
) -> None:
    """Until `stop`; without it, once."""
    from jobtide.sources.simulator.nodes import SimulatedNodes

    interval = min(settings.nodes.interval, settings.interval)
    nodes = SimulatedNodes(interval)
    if stop is None:
        return deliver(nodes.events(time.time()), sink)
    while not stop.is_set():
        health.heartbeat()
        try:
            deliver(nodes.events(time.time()), sink)
            health.clear_failure("kafka")
            health.delivered()
        except OutageError as error:
            health.fail("kafka", str(error))
        stop.wait(interval)
    return None


@click.command()
@options(*SERVICE)
def step_aggregator(**flags: Any) -> None:
    """Merge each job's nodes into step statistics and totals."""
    from jobtide.processors.step_aggregator.service import service

    run_consumer(AGGREGATOR, service, settings_from(flags))


@click.command()
@click.argument("job", metavar="JOB[.STEP]")
@click.option(
    "--events", "files", type=FILE, multiple=True, help="What node-watcher --print wrote."
)
@options("cluster", "kafka", "json")
def stat(job: str, files: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """A Slurm job's steps, as sstat shows them but with no call to any node."""
    from jobtide.events.codec import to_json_line
    from jobtide.processors.step_aggregator.service import step_stats
    from jobtide.tools.search import events_in
    from jobtide.tools.stat.table import last_of_each, stat_table

    settings = settings_from(flags)
    job_id, _, step = job.partition(".")
    stats = step_stats(events_in(files)) if files else steps_on_bus(settings, job_id)
    wanted = [
        each
        for each in last_of_each(stats)
        if each.job_id == job_id
        and step in ("", each.step)
        and flags["cluster"] in (None, each.cluster)
    ]
    if not wanted:
        raise JobtideError(f"no step of {job} is {'in these files' if files else 'on the bus'}")
    if as_json:
        sys.stdout.buffer.writelines(map(to_json_line, wanted))
    else:
        click.echo(stat_table(wanted))


def steps_on_bus(settings: Settings, job_id: str) -> list[StepStats]:
    from jobtide.tools.search import find_events, slurm_key

    key = slurm_key(settings, job_id)
    return find_events(settings, "steps", StepStats, key, lambda last: last.job_start_epoch)
