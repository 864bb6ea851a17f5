"""Is any service healthy while it delivers nothing?"""

import re
import time
from collections import defaultdict
from typing import NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.faults.nodes import SAMPLE_SECONDS
from tests.faults.rig import INTERVAL

_FIGURE = re.compile(r"^jobtide_(\w+)\{.*\} (\S+)$", re.MULTILINE)
# Health allows three intervals and 5 s. It notes a delivery a moment after counting it.
_SLACK_SECONDS = 5 + 2


class Reading(NamedTuple):
    asked: float
    answered: float
    is_healthy: bool
    has_work: bool
    delivered: float


class Vitals:
    def __init__(self, rig):
        # By the service's name and its process id.
        self.readings = defaultdict(list)
        self._rig = rig
        self._admin = AdminClient({"bootstrap.servers": rig.kafka.address, "log_level": 0})
        self._idle = set()

    def turn(self):
        self._find_idle_processors()
        for name, process in self._rig.services.items():
            pid, asked = process.child.pid, time.monotonic()
            status = process.get("/healthz")[0]
            figures = {k: float(v) for k, v in _FIGURE.findall(process.get("/metrics")[1])}
            if status and figures and pid == process.child.pid:
                is_forwarder = name.startswith("graphite-forwarder")
                delivered = figures[
                    "lines_sent_total" if is_forwarder else "events_published_total"
                ]
                has_work = figures.get("partitions_assigned") != 0 and name not in self._idle
                reading = Reading(asked, time.monotonic(), status == 200, has_work, delivered)
                self.readings[name, pid].append(reading)

    def _find_idle_processors(self):
        """Those with only partitions of the lifecycle topic, which is empty here."""
        group = f"{self._rig.deployment.prefix}.processor"
        try:
            answer = self._admin.describe_consumer_groups([group], request_timeout=1)[group]
            members = answer.result().members
        except KafkaException:
            return
        for member in members:
            topics = {at.topic.rpartition(".")[2] for at in member.assignment.topic_partitions}
            if topics == {"lifecycle"}:
                self._idle.add(member.client_id)
            elif topics:
                self._idle.discard(member.client_id)


def false_health(readings):
    for (name, _), series in readings.items():
        interval = SAMPLE_SECONDS if name.startswith("node-watcher") else INTERVAL
        since = series[0]
        for reading in series:
            if reading.delivered != since.delivered or not reading.has_work:
                since = reading
            quiet = reading.asked - since.answered
            if reading.is_healthy and quiet > 3 * interval + _SLACK_SECONDS:
                yield f"{name} was healthy after delivering nothing for {quiet:.0f} s"
                break
