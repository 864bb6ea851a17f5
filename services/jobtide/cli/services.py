"""The command of each row in the service table."""

from operator import attrgetter
from typing import Any

import click

from jobtide.cli.options import options, read_flags
from jobtide.runtime.context import Context
from jobtide.runtime.health import Health, serve_health
from jobtide.runtime.services import Service


def service_command(service: Service) -> click.Command:
    @click.command(service.name, help=service.summary)
    @options(*service.flags)
    def command(**flags: Any) -> int:
        settings, given = read_flags(flags)
        health = Health(service.name, attrgetter(service.interval_setting)(settings))
        serve_health(settings, [health])
        Context(service, settings, health, given).run()
        has_failed = bool(health.failures() or health.counters["source_failures"])
        return 1 if given.once and has_failed else 0

    return command
