"""`jobtide top`."""

from typing import Any

import click

from jobtide.cli.options import options, settings_from
from jobtide.tools.top.live import show_top


@click.command()
@options("kafka", "interval", "once")
def top(once: bool, **flags: Any) -> None:
    """Owners and jobs by idle cores, and each source's health. Live, on a terminal."""
    show_top(settings_from(flags), once)
