"""The flags that commands share, and what they stand for."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from jobtide.runtime.errors import InputError
from jobtide.runtime.health import Health
from jobtide.runtime.logs import start_logging
from jobtide.runtime.settings import Settings, split_address
from jobtide.runtime.settings_loader import load_settings

if TYPE_CHECKING:
    from jobtide.runtime.http import Response

log = logging.getLogger(__name__)

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, readable=False)

_OPTIONS = {
    "config": click.option("--config", metavar="FILE", help="A TOML file of settings."),
    "kafka": click.option("--kafka", metavar="HOST:PORT", help="The Kafka broker."),
    "graphite": click.option("--graphite", metavar="HOST:PORT", help="Carbon's plain-text port."),
    "health": click.option(
        "--health", metavar="HOST:PORT", help="Serve /healthz, /livez and /metrics here."
    ),
    "interval": click.option("--interval", type=int, metavar="S", help="Seconds in a cycle [60]."),
    "legacy": click.option(
        "--legacy", is_flag=True, default=None, help="Apply the old cron script's rules."
    ),
    "pool": click.option("--pool", metavar="HOST[:PORT]", help="The pool's collector."),
    "site": click.option("--site", metavar="NAME", help="The site in metric paths."),
    "demo": click.option("--demo", is_flag=True, default=None, help="Use a simulated cluster."),
    "slots": click.option(
        "--slots", type=FILE, metavar="FILE", help="condor_status -json or -long."
    ),
    "jobs": click.option("--jobs", type=FILE, metavar="FILE", help="condor_q -json or -long."),
    "cluster": click.option("--cluster", metavar="NAME", help="The Slurm cluster's name."),
    "state": click.option("--state-directory", metavar="DIR", help="Where state is kept."),
    "once": click.option("--once", is_flag=True, help="Do one round and end."),
    "print": click.option(
        "--print", "to_stdout", is_flag=True, help="Write JSON lines in place of Kafka."
    ),
    "json": click.option("--json", "as_json", is_flag=True, help="Write JSON lines."),
    "now": click.option(
        "--now", type=click.IntRange(1, 10**11), metavar="EPOCH", help="Take this as the time."
    ),
}
SOURCE = ("pool", "site", "demo", "slots", "jobs")
SERVICE = ("kafka", "interval", "health")


def options(*names: str) -> Callable[[Command], Command]:
    """These flags, and --config."""

    def decorate(command: Command) -> Command:
        for name in reversed((*names, "config")):
            command = _OPTIONS[name](command)
        return command

    return decorate


def settings_from(flags: dict[str, Any]) -> Settings:
    settings = load_settings(flags, os.environ)
    start_logging(settings.log.level, settings.log.format)
    return settings


def serve_health(settings: Settings, services: Sequence[Health]) -> None:
    if settings.health.address:
        from jobtide.runtime import health_endpoints as endpoints

        endpoints.serve_health(settings.health.address, services)


def listen_on(address: str, answer: "Callable[[str], Response]") -> None:
    from jobtide.runtime.http import serve

    try:
        host, port = split_address(address)
    except ValueError as error:
        raise InputError(f"--listen: {error}") from None
    log.info("listening on %s:%d", host, serve(host, port, answer))
