"""Commands about the bus itself."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from jobtide.bus.permissions import SERVICES, permissions_of
from jobtide.bus.reader import Reader
from jobtide.bus.topics import ensure_topics
from jobtide.cli.options import options, settings_from
from jobtide.events import Event
from jobtide.events.catalogue import TOPICS
from jobtide.events.codec import to_json_line
from jobtide.runtime.errors import InputError
from jobtide.runtime.signals import stop_on_signals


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
    settings = settings_from(flags)
    name = topic if topic in TOPICS else topic.removeprefix(settings.topics.prefix)
    if name not in TOPICS:
        raise InputError(f"unknown topic {topic!r}; there are {', '.join(TOPICS)}")
    with Reader(settings, name, since=None if new else 0, key=key) as reader:
        for event in islice(_following(reader) if follow or new else reader.to_end(), count):
            sys.stdout.buffer.write(to_json_line(event))


def _following(reader: Reader) -> Iterator[Event]:
    stop = stop_on_signals()
    while not stop.is_set():
        if event := reader.poll(0.1):
            yield event
        else:
            sys.stdout.buffer.flush()


@click.command()
@click.option(
    "--acls", is_flag=True, help="Only print the commands that grant each service's ACLs."
)
@options("kafka")
def topics(acls: bool, **flags: Any) -> None:
    """Create the missing topics, and list them all."""
    settings = settings_from(flags)
    prefix = settings.topics.prefix
    if acls:
        for service in SERVICES:
            for operation, kind, name in permissions_of(service, prefix):
                grant = f"--allow-principal User:{service} --operation {operation} --{kind} {name}"
                click.echo(f'kafka-acls.sh "$@" --add {grant}')
        return
    for name, partitions in ensure_topics(settings, TOPICS, create=True).items():
        click.echo(f"{prefix + name:32} {partitions:3} partitions")
