"""`jobtide schemas`."""

from typing import Any

import click

from jobtide.cli.options import options, settings_from
from jobtide.runtime.logs import start_logging
from jobtide.tools.schemas.reference import reference as events_page
from jobtide.tools.schemas.registry import register_schemas, serve_schemas


@click.group()
def schemas() -> None:
    """Serve, register or describe the Avro schemas."""


@schemas.command()
@click.option("--listen", default="127.0.0.1:8081", metavar="HOST:PORT", show_default=True)
def serve(listen: str) -> None:
    """Answer Confluent's clients for the built-in schema ids, read-only."""
    start_logging("info", "text")
    serve_schemas(listen)


@schemas.command()
@click.option("--registry", metavar="URL", help="The site's schema registry.")
@options()
def register(registry: str | None, **flags: Any) -> None:
    """Register every schema with the site's registry, under its record's name."""
    register_schemas(settings_from(flags | {"registry.url": registry}).registry)


@schemas.command()
def reference() -> None:
    """Print the topics and events as Markdown."""
    click.echo(events_page(), nl=False)
