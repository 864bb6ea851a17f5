"""`jobtide topics` and `jobtide tail`: creating the topics, granting access, and printing one."""

import sys
from collections.abc import Iterator
from itertools import islice

from jobtide.bus.permissions import permissions_of
from jobtide.bus.reader import Reader
from jobtide.bus.topic_configs import log_topic_differences
from jobtide.bus.topics import ensure_topics
from jobtide.events import Event
from jobtide.events.catalogue import TOPICS
from jobtide.events.codec import to_json_line
from jobtide.runtime.errors import InputError
from jobtide.runtime.services import SERVICES
from jobtide.runtime.settings import Settings
from jobtide.runtime.signals import stop_on_signals


def create_topics(settings: Settings) -> None:
    """Create the missing topics, print them all, and warn of their settings. Raises OutageError."""
    for name, partitions in ensure_topics(settings, TOPICS, create=True).items():
        print(f"{settings.topics.prefix + name:32} {partitions:3} partitions")
    log_topic_differences(settings, TOPICS)


def print_acl_commands(prefix: str) -> None:
    """Print a shell script that grants each service's principal its topics and its group."""
    for principal, service in sorted(SERVICES.items()):
        for operation, kind, name in permissions_of(service, prefix):
            grant = f"--allow-principal User:{principal} --operation {operation} --{kind} {name}"
            print(f'kafka-acls.sh "$@" --add {grant}')


def print_topic(
    settings: Settings,
    topic: str,
    *,
    follow: bool,
    only_new: bool,
    key: str | None,
    count: int | None,
) -> None:
    """Print the topic's events as JSON lines. Its name may have the prefix or not."""
    name = topic if topic in TOPICS else topic.removeprefix(settings.topics.prefix)
    if name not in TOPICS:
        raise InputError(f"unknown topic {topic!r}; there are {', '.join(TOPICS)}")
    with Reader(settings, name, since=None if only_new else 0, key=key) as reader:
        events = _until_stopped(reader) if follow or only_new else reader.to_end()
        for event in islice(events, count):
            sys.stdout.buffer.write(to_json_line(event))


def _until_stopped(reader: Reader) -> Iterator[Event]:
    stop = stop_on_signals()
    while not stop.is_set():
        if event := reader.poll(0.1):
            yield event
        else:
            sys.stdout.buffer.flush()
