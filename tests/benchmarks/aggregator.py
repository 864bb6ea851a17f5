"""Samples of 5,000 simulated nodes through the aggregator, on real Kafka.

A cycle has six rounds of samples, as by default, but at twice the pace.
"""

import time
from contextlib import closing

from jobtide.bus.sink import deliver
from jobtide.sources.simulator.nodes import SimulatedNodes
from tests.benchmarks import cpu_of, cpu_seconds, finish, report, status
from tests.benchmarks.load import bare_loop
from tests.benchmarks.pipeline import deployed, metric
from tests.servers import scratch
from tests.servers.kafka import KafkaFromJars
from tests.support import eventually

INTERVAL, ROUNDS = 5, 6

if __name__ == "__main__":
    with (
        scratch() as folder,
        closing(KafkaFromJars(folder)) as kafka,
        deployed(folder, kafka) as services,
    ):
        nodes, now = SimulatedNodes(INTERVAL, 5000), time.time()
        first, *rounds = [list(nodes.events(now + INTERVAL * n)) for n in range(ROUNDS + 1)]
        services.set(interval=INTERVAL * ROUNDS, nodes_interval=INTERVAL)
        aggregator = services.start("step-aggregator")
        publisher = services.publisher("node-watcher")
        deliver(first, publisher)
        eventually(lambda: metric(aggregator, "events_consumed") == len(first))
        cpu_before = cpu_of(aggregator.child.pid)
        sending, began = 0, time.monotonic()
        for number, events in enumerate(rounds, 1):
            sending += cpu_seconds(lambda events=events: deliver(events, publisher))
            time.sleep(max(began + INTERVAL * number - time.monotonic(), 0))
        events = [event for each in rounds for event in each]
        eventually(lambda: metric(aggregator, "events_consumed") == len(first) + len(events))
        aggregating = cpu_of(aggregator.child.pid) - cpu_before
        report(f"a cycle of {len(events):,} events: the aggregator's CPU", aggregating, "s")
        report("  its peak memory", status(aggregator.child.pid, "VmHWM"), "MB")
        aggregator.kill()
        ratio = (sending + aggregating) / bare_loop(kafka.address, events)
        report("  with sending them, against the bare loop", ratio, "×", at_most=3)
    finish()
