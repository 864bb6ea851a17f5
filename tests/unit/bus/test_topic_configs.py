import logging
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient

from jobtide.bus.embedded import embedded_broker
from jobtide.bus.topic_configs import compare_topics, differences, log_topic_differences
from jobtide.events.catalogue import TOPICS
from jobtide.runtime.settings import Settings


@pytest.mark.parametrize("name", TOPICS)
def test_a_topic_as_the_catalogue_has_it_does_not_differ(name):
    actual = {key: str(value) for key, value in TOPICS[name].config.items()}
    assert list(differences(name, "j.", {"cleanup.policy": "delete"} | actual)) == []


@pytest.mark.parametrize(
    ("name", "key", "value", "is_harmful"),
    [
        ("history", "retention.ms", "604800000", [True]),
        ("history", "retention.ms", "-1", [False]),
        ("history", "cleanup.policy", "delete", [True]),
        ("history", "cleanup.policy", "delete, compact", []),
        ("metrics", "cleanup.policy", "compact", [True]),
        ("metrics", "segment.ms", "604800000", [False]),
        ("metrics", "segment.ms", "1000", []),
        ("cgroups", "message.timestamp.type", "CreateTime", [True]),
        ("internal.jobs", "max.message.bytes", "1048588", [True]),
        ("internal.jobs", "max.message.bytes", "99999999", []),
    ],
)
def test_a_difference_counts_by_its_effect(name, key, value, is_harmful):
    assert [each.is_harmful for each in differences(name, "j.", {key: value})] == is_harmful


def test_the_embedded_broker_gives_no_warning(caplog):
    caplog.set_level(logging.INFO)
    with embedded_broker(Settings()) as settings:
        log_topic_differences(settings, TOPICS)
    assert caplog.text == ""


def test_settings_are_unread_while_every_broker_is_fenced():
    class Fenced(AdminClient):
        def list_topics(self, timeout):
            return SimpleNamespace(brokers={})

    found = compare_topics(Fenced({"log_level": 0}), "j.", ["history"])

    assert found.differences == []
    assert "Broker not available" in found.why_unread()
