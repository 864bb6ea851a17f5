"""The pollers' backlog, with a real Kafka that is killed."""

import time
from contextlib import closing

from tests.integration.test_kafka import cycles_of
from tests.servers import scratch
from tests.servers.deployment import Deployment
from tests.servers.kafka import KafkaFromJars
from tests.support import eventually
from tests.support.ads import job, slot, write_pool

INTERVAL = 2


def test_18_cycles_without_kafka_are_filled_in_although_a_poller_is_killed(tmp_path):
    source = write_pool(tmp_path, [slot(n) for n in range(7)], [job(n) for n in range(7)])
    with (
        scratch() as folder,
        closing(KafkaFromJars(folder)) as kafka,
        closing(Deployment(tmp_path, kafka.address)) as deployment,
    ):
        deployment.set(interval=INTERVAL)
        deployment.run("topics")
        processor = deployment.start("processor")
        slots, jobs = (deployment.start(name, *source) for name in ("slot-poller", "job-poller"))
        eventually(lambda: all(each.is_healthy() for each in (processor, slots, jobs)))

        def waiting(poller):
            return len(list(tmp_path.glob(f"state/poll-backlog-*.{poller}/*.waiting.v1.gz")))

        began = time.time()
        kafka.close()
        eventually(lambda: waiting("slot-poller") >= 9)
        assert not slots.is_healthy()
        killed = time.time()
        slots.kill()
        kept = waiting("slot-poller")
        slots.start()
        eventually(lambda: waiting("slot-poller") > kept)
        restarted = time.time()
        eventually(lambda: waiting("job-poller") >= 18)
        kafka.start_again()
        ended = time.time()
        eventually(lambda: max(cycles_of(deployment), default=0) > ended, pause=2)

        base = f"{deployment.prefix}.condor.site.cm_example_org"
        written = cycles_of(deployment)
        outage = [n for n in range(int(began) + 1, int(ended)) if n % INTERVAL == 0]
        polled = [cycle for cycle in outage if not killed - INTERVAL < cycle < restarted]
        assert len(outage) >= 18
        found = {cycle: written.get(cycle, {}).get(f"{base}.metrics.cores") for cycle in polled}
        assert found == dict.fromkeys(polled, 7)
        eventually(lambda: not waiting("*") and slots.is_healthy() and jobs.is_healthy())
