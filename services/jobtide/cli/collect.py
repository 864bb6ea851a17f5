"""`jobtide collect`."""

import time
from typing import Any

import click

from jobtide.cli.options import SOURCE, options, read_flags
from jobtide.tools.collect import polls_for, print_cycle


@click.command()
@options(*SOURCE, "slurm", "cluster", "now", "legacy")
@click.option("--diff", is_flag=True, help="Show what the corrected rules change.")
def collect(now: int | None, diff: bool, **flags: Any) -> int:
    """Poll once and print Graphite lines."""
    settings, given = read_flags(flags)
    polls = polls_for(settings, given, diff)
    return 0 if print_cycle(polls, now or int(time.time()), settings, diff) else 1
