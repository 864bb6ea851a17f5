"""Finding and creating the topics."""

from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from jobtide.bus.catalogue import TOPICS
from jobtide.bus.clients import Connection
from jobtide.config import Settings
from jobtide.errors import OutageError

_BROKER_DEFAULT = -1


def topics_of(service: str) -> list[str]:
    return [name for name, topic in TOPICS.items() if service in topic.producers + topic.consumers]


def wanted_partitions(name: str, settings: Settings) -> int:
    return TOPICS[name].partitions or settings.topics.partitions


def ensure_topics(settings: Settings, names: Iterable[str], create: bool) -> dict[str, int]:
    """Each topic's partition count, after creating the missing ones. Raises OutageError."""
    connection = Connection(settings)
    admin = connection.client(AdminClient, {}, {})
    prefix = settings.topics.prefix
    try:
        existing = admin.list_topics(timeout=connection.timeout).topics
    except KafkaException as error:
        admin.poll(0)
        raise connection.outage("no answer", error) from None
    counts = {}
    for name in names:
        if prefix + name in existing:
            counts[name] = len(existing[prefix + name].partitions)
        elif create:
            counts[name] = wanted_partitions(name, settings)
            _create(admin, connection, name, settings)
        else:
            why = "or this credential may not see it: `jobtide doctor` tells which"
            raise OutageError(f"topic {prefix}{name} does not exist, {why}")
    return counts


def _create(admin: AdminClient, connection: Connection, name: str, settings: Settings) -> None:
    topic = NewTopic(
        settings.topics.prefix + name,
        num_partitions=wanted_partitions(name, settings),
        replication_factor=settings.topics.replication or _BROKER_DEFAULT,
        config={key: str(value) for key, value in TOPICS[name].config.items()},
    )
    try:
        admin.create_topics([topic], request_timeout=connection.timeout)[topic.topic].result()
    except KafkaException as error:
        # Services that start together race to create it.
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise connection.outage(f"cannot create topic {topic.topic}", error) from None
