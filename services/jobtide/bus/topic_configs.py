"""How the topics' settings on the broker differ from those that the catalogue asks for."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]

from jobtide.bus.clients import Connection
from jobtide.events.catalogue import TOPICS
from jobtide.runtime.settings import Settings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 4
_UNLIMITED = "-1"
# What a topic needs unless the catalogue says otherwise. A broker's own default can differ.
_IMPLIED = {"cleanup.policy": "delete"}
_IF_SMALLER = {
    "retention.ms": "events are deleted sooner",
    "delete.retention.ms": "a reader can miss that a key was deleted",
    "max.message.bytes": "large events are refused",
}
_IF_LARGER = {
    "retention.ms": "it takes more disk",
    "delete.retention.ms": "it takes more disk",
    "segment.ms": "old events are cleaned up later, which takes more disk",
}
_IF_OTHER = {
    "cleanup.policy": "Kafka deletes the wrong events",
    "message.timestamp.type": "cycles and silence are timed by the producers' clocks",
}

# The brokers' addresses and the topics that this process has asked about.
_checked: set[tuple[str | None, str]] = set()


class Difference(NamedTuple):
    """One setting of one topic that is not as the catalogue has it."""

    topic: str
    key: str
    actual: str
    wanted: str
    effect: str
    # Whether it can lose events or spoil figures. If not, it only costs disk.
    is_harmful: bool

    def __str__(self) -> str:
        return f"topic {self.topic}: {self.key} is {self.actual}, not {self.wanted}: {self.effect}"

    @property
    def command(self) -> str:
        """The command that corrects it."""
        value = f"[{self.wanted}]" if "," in self.wanted else self.wanted
        return (
            "kafka-configs.sh --bootstrap-server BROKER --alter "
            f"--topic {self.topic} --add-config '{self.key}={value}'"
        )


class Comparison(NamedTuple):
    """What the broker told of some topics' settings."""

    differences: list[Difference]
    # By the topic's full name, why its settings could not be read.
    unread: dict[str, KafkaError]

    def why_unread(self) -> str:
        error = next(iter(self.unread.values()))
        is_denied = error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
        reason = "this credential lacks DescribeConfigs" if is_denied else error.str()
        return f"the settings of {', '.join(self.unread)} were not checked: {reason}"


def differences(name: str, prefix: str, actual: Mapping[str, str]) -> Iterator[Difference]:
    """The settings of the catalogue's topic `name` that differ in a way that has an effect."""
    for key, value in (_IMPLIED | TOPICS[name].config).items():
        wanted, given = str(value), actual.get(key)
        if given is None or _items(given) == _items(wanted):
            continue
        effect: str | None
        if key in _IF_OTHER:
            effect, is_harmful = _IF_OTHER[key], True
        elif given != _UNLIMITED and int(given) < int(wanted):
            effect, is_harmful = _IF_SMALLER.get(key), True
        else:
            effect, is_harmful = _IF_LARGER.get(key), False
        if effect:
            yield Difference(prefix + name, key, given, wanted, effect, is_harmful)


def _items(value: str) -> set[str]:
    return set(value.replace(",", " ").split())


def compare_topics(admin: AdminClient, prefix: str, names: Iterable[str]) -> Comparison:
    """Ask a broker for these topics' settings. It never raises."""
    resources = {name: ConfigResource("topic", prefix + name) for name in names}
    found = Comparison([], {})
    if not resources:
        return found
    try:
        # Any broker knows them. By default the controller is asked, and the embedded one has none.
        broker = min(admin.list_topics(timeout=_TIMEOUT_SECONDS).brokers, default=None)
        # A broker that is fenced still answers, but does not list itself.
        if broker is None:
            raise KafkaException(KafkaError(KafkaError.BROKER_NOT_AVAILABLE))
        answers = admin.describe_configs(
            list(resources.values()), request_timeout=_TIMEOUT_SECONDS, broker=broker
        )
    except KafkaException as error:
        return Comparison([], {prefix + name: error.args[0] for name in resources})
    for name, resource in resources.items():
        try:
            actual = {key: entry.value for key, entry in answers[resource].result().items()}
        except KafkaException as error:
            found.unread[prefix + name] = error.args[0]
        else:
            found.differences.extend(differences(name, prefix, actual))
    return found


def log_topic_differences(settings: Settings, names: Iterable[str]) -> None:
    """Warn of each setting that differs. A process asks once, however often it reconnects."""
    connection, prefix = Connection(settings), settings.topics.prefix
    new = [name for name in names if (connection.address, prefix + name) not in _checked]
    if not new:
        return
    _checked.update((connection.address, prefix + name) for name in new)
    found = compare_topics(connection.client(AdminClient, {}, {}), prefix, new)
    for difference in found.differences:
        log.warning("%s. Run: %s", difference, difference.command)
    # The embedded broker has no topic settings to ask for.
    if any(error.code() != KafkaError._UNSUPPORTED_FEATURE for error in found.unread.values()):
        log.info("%s", found.why_unread())
