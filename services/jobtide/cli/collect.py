"""`jobtide collect`."""

import time
from typing import Any

import click

from jobtide.cli.options import SOURCE, options, read_flags
from jobtide.sources.selection import ad_source
from jobtide.tools.collect import print_cycle


@click.command()
@options(*SOURCE, "now", "legacy")
@click.option("--diff", is_flag=True, help="Show what the corrected rules change.")
def collect(now: int | None, diff: bool, **flags: Any) -> int:
    """Poll once and print Graphite lines."""
    settings, given = read_flags(flags)
    source = ad_source(settings, given)
    return 0 if print_cycle(source, now or int(time.time()), settings, diff) else 1
