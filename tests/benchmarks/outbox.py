"""What the pollers' backlog costs while Kafka answers, and how large a waiting poll is."""

import gzip
from contextlib import closing

import msgspec

from jobtide.bus.embedded import embedded_broker
from jobtide.bus.encoded_polls import EncodedPoll, encode_answer
from jobtide.bus.poll_outbox import PollOutbox
from jobtide.bus.polls import publish_poll
from jobtide.bus.publisher import Publisher
from jobtide.runtime.health import Health
from jobtide.runtime.services import POLLERS, SERVICES
from jobtide.runtime.settings import Settings
from jobtide.tools.collect import poll_of
from tests.benchmarks import cpu_seconds, finish, report
from tests.benchmarks.pipeline import files
from tests.servers import scratch

SLOTS = 100_000
# Far enough ahead that the outbox never has to hurry for the next cycle.
CYCLE = 9_000_000_000


def measure(name, settings, source):
    answers = list(poll_of(name, source, settings)(CYCLE, "a1f29dfe466e"))
    health = Health(name, 60)
    publisher = Publisher(SERVICES[name], settings, health)

    def poll(cycle, poll_id):
        return answers

    with closing(PollOutbox(publisher, name, None, settings, health)) as outbox:
        outbox.start()
        ways = (
            lambda: publish_poll(publisher, name, poll, CYCLE),
            lambda: outbox.publish(poll, CYCLE),
        )
        runs = [[cpu_seconds(way) for way in ways] for _ in range(3)]
    direct, through = map(min, zip(*runs, strict=True))
    report(f"{name}, {SLOTS:,} slots: CPU to send a poll directly", direct, "s")
    report("  through the outbox, against that", through / direct, "×", at_most=1.15)
    encoded = [encode_answer(*answer, print) for answer in answers]
    content = msgspec.msgpack.encode(EncodedPoll(CYCLE, "a1f29dfe466e", name, encoded))
    report("  the poll in memory", len(content) / 1e6, "MB")
    report("  in the backlog", len(gzip.compress(content, 3)) / 1e6, "MB")


if __name__ == "__main__":
    with scratch() as folder, embedded_broker(Settings()) as settings:
        source = files(folder, SLOTS)
        for poller in POLLERS:
            measure(poller, settings, source)
    finish()
