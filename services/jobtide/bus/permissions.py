"""The ACLs that each service needs, from the catalogue."""

from typing import Literal, NamedTuple

from jobtide.events.catalogue import TOPICS

SERVICES = sorted({name for topic in TOPICS.values() for name in topic.producers + topic.consumers})


class Permission(NamedTuple):
    operation: Literal["Read", "Write"]
    kind: Literal["topic", "group"]
    name: str


def permissions_of(service: str, prefix: str) -> list[Permission]:
    reads = [name for name, topic in TOPICS.items() if service in topic.consumers]
    writes = [name for name, topic in TOPICS.items() if service in topic.producers]
    return [
        *(Permission("Write", "topic", prefix + name) for name in writes),
        *(Permission("Read", "topic", prefix + name) for name in reads),
        *([Permission("Read", "group", prefix + service)] if reads else []),
    ]
