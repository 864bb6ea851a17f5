"""`jobtide schemas`."""

from functools import partial
from typing import Any

import click

from jobtide.bus.registry import SiteRegistry, answer_from, built_in_answers, subject_of
from jobtide.cli.options import listen_on, options, settings_from
from jobtide.events import catalogue
from jobtide.runtime.errors import InputError
from jobtide.runtime.logs import start_logging
from jobtide.runtime.signals import stop_on_signals
from jobtide.tools.schemas.reference import reference as events_page


@click.group()
def schemas() -> None:
    """Serve, register or describe the Avro schemas."""


@schemas.command()
@click.option("--listen", default="127.0.0.1:8081", metavar="HOST:PORT", show_default=True)
def serve(listen: str) -> None:
    """Answer Confluent's clients for the built-in schema ids, read-only."""
    start_logging("info", "text")
    stop = stop_on_signals()
    listen_on(listen, partial(answer_from, built_in_answers()))
    stop.wait()


@schemas.command()
@click.option("--registry", metavar="URL", help="The site's schema registry.")
@options()
def register(registry: str | None, **flags: Any) -> None:
    """Register every schema with the site's registry, under its record's name."""
    settings = settings_from(flags | {"registry.url": registry})
    if not settings.registry.url:
        raise InputError("no registry is set: give --registry URL or registry.url")
    site = SiteRegistry(settings.registry)
    for event in catalogue.BASE_IDS:
        for version in range(1, catalogue.current_version(event) + 1):
            click.echo(f"{subject_of(event)} version {version} has id {site.id_of(event, version)}")


@schemas.command()
def reference() -> None:
    """Print the topics and events as Markdown."""
    click.echo(events_page(), nl=False)
