"""`jobtide doctor`."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from jobtide.bus.permissions import SERVICES
from jobtide.cli.options import options, settings_from
from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import AGGREGATOR, POLLERS, Settings
from jobtide.runtime.state import state_folder
from jobtide.tools.doctor.checks import Check, examine
from jobtide.tools.doctor.verdict import Verdict

_CENTRAL = (*POLLERS, "history-poller", AGGREGATOR, "processor", "graphite-forwarder")
_WITH_STATE = {"node-watcher", "history-poller", "lifecycle-reporter"}


@click.command()
@click.option(
    "--service",
    "services",
    type=click.Choice(SERVICES),
    multiple=True,
    help="Check what this service needs [the central ones].",
)
@options("pool", "kafka", "graphite")
def doctor(services: tuple[str, ...], **flags: Any) -> int:
    """Try every connection, topic and permission, and say what to mend."""
    settings = settings_from(flags)
    if not (services or settings.pools or settings.kafka or settings.graphite.address):
        raise InputError("nothing to check: give --config, --kafka, --pool or --graphite")
    extra: list[Check] = [partial(_check_cgroups, settings)] if "node-watcher" in services else []
    extra += [partial(_check_state, settings)] if _WITH_STATE.intersection(services) else []
    if services and "bootstrap.servers" not in settings.kafka:
        extra.append(
            lambda: iter([Verdict("no Kafka is set", "Give --kafka, or set it in [kafka].")])
        )
    problems = 0
    for fact, remedy in examine(settings, services or _CENTRAL, extra):
        problems += remedy is not None
        click.echo(f"FAIL  {fact}\n      {remedy}" if remedy else f"ok    {fact}")
    click.echo(f"{problems} to mend" if problems else "all is well")
    return int(problems > 0)


def _check_cgroups(settings: Settings) -> Iterator[Verdict]:
    from jobtide.producers.node_watcher.layout import discover

    root = settings.nodes.cgroup_root
    trees, _ = discover(root, settings.nodes.condor_cgroup)
    if not trees:
        remedy = "They appear with the first job. If one has run, check nodes.cgroup_root."
        yield Verdict(f"no Slurm or HTCondor cgroups beneath {root}", remedy)
    for tree in trees:
        needs_root = tree.scheduler == "htcondor" and os.geteuid() != 0
        remedy = "Run the watcher as root, so that it can tell which job a cgroup holds."
        yield Verdict(f"{tree.scheduler} cgroups in {tree.name}", remedy if needs_root else None)


def _check_state(settings: Settings) -> Iterator[Verdict]:
    folder = state_folder(settings.state_directory).absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        yield Verdict(f"state can be kept in {folder}")
    else:
        yield Verdict(f"{nearest} cannot be written", "Set state_directory to a folder that can.")
