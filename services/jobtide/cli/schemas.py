"""`jobtide schemas`."""

from functools import partial
from typing import Any

import click

from jobtide.bus import catalogue
from jobtide.bus.registry import SiteRegistry, answer_from, built_in_answers, subject_of
from jobtide.cli.options import options, settings_from, stop_on_signals
from jobtide.config import split_address
from jobtide.errors import InputError
from jobtide.views.reference import reference as events_page
from jobtide.web import serve as serve_http


@click.group()
def schemas() -> None:
    """Serve, register or describe the Avro schemas."""


@schemas.command()
@click.option("--listen", default="127.0.0.1:8081", metavar="HOST:PORT", show_default=True)
def serve(listen: str) -> None:
    """Answer Confluent's clients for the built-in schema ids, read-only."""
    try:
        host, port = split_address(listen)
    except ValueError as error:
        raise InputError(f"--listen: {error}") from None
    stop = stop_on_signals()
    port = serve_http(host, port, partial(answer_from, built_in_answers()))
    click.echo(f"serving the schemas on {host}:{port}", err=True)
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
