"""`jobtide tail`."""

from typing import Any

import click

from jobtide.cli.options import options, settings_from
from jobtide.tools.topics import print_topic


@click.command()
@click.argument("topic")
@click.option("--follow/--no-follow", "-f", help="Wait for more at the end.")
@click.option("--new", is_flag=True, help="Follow, leaving out what is already there.")
@click.option("--key", help="Only this key, such as a GlobalJobId.")
@click.option("--count", "-n", type=click.IntRange(1), help="End after this many events.")
@options("kafka")
def tail(
    topic: str, follow: bool, new: bool, key: str | None, count: int | None, **flags: Any
) -> None:
    """Print a topic's events as JSON lines, from the oldest."""
    print_topic(settings_from(flags), topic, follow=follow, only_new=new, key=key, count=count)
