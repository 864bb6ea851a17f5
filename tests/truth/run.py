"""Run the pools, the loads and the deployments, and record all that the checks need."""

import gzip
import json
import time
from contextlib import ExitStack, closing

from tests.servers import scratch
from tests.servers.graphite import Graphite
from tests.servers.kafka import KafkaFromJars
from tests.truth.deployments import Watching
from tests.truth.faults import copy_code, faults_for
from tests.truth.pools import Pools
from tests.truth.recording import INTERVAL, PLAIN, PLANTED, WATCHED

FULL_MINUTES = 25
# Seconds into each cycle. They are closest around its start, when the pollers ask.
_READING_TIMES = (4, 12, 24, 40, 55)
# After the loads end: time for the DAG's last nodes, the closing zeros and the history poller.
_LAST_CYCLES = 2


def record(folder, minutes, suite, checkout, plant):
    with ExitStack() as stack:

        def start(server, *arguments):
            return stack.enter_context(closing(server(stack.enter_context(scratch()), *arguments)))

        faults = faults_for(checkout, minutes)
        right = copy_code(checkout, stack.enter_context(scratch()), faults if plant else ())
        wrong = copy_code(checkout, stack.enter_context(scratch()), faults)
        kafka = start(KafkaFromJars, _use_default_session)
        graphite = start(Graphite, f"{INTERVAL}s:1d")
        pools = Pools(stack, suite, scale=min(1, minutes / FULL_MINUTES))
        deployments = []
        for name, code in {PLAIN: right, WATCHED: right, PLANTED: wrong}.items():
            watching = Watching(name, folder / name, code, kafka, graphite, pools)
            deployments.append(stack.enter_context(closing(watching)))
        readings = stack.enter_context(gzip.open(folder / "readings.jsonl.gz", "wt"))

        def read():
            reading = pools.read()
            print(json.dumps(reading), file=readings, flush=True)
            return reading

        def watch(until):
            while time.time() < until:
                _sleep_until_next_reading()
                reading = read()
                pools.interrupt_when_due()
                pools.save_logs(folder)
            return reading

        read()
        started = time.time()
        for each in deployments:
            each.start()
        read()
        pools.submit()
        submitted = time.time()
        print(f"The loads run until {time.ctime(submitted + 60 * minutes)}.", flush=True)
        watch(submitted + 60 * minutes)
        pools.end_jobs()
        deadline = time.time() + 600
        while any(watch(time.time() + 1)["queue"].values()):
            assert time.time() < deadline, "jobs are still in the queues"
        last_cycle = (int(time.time()) // INTERVAL + _LAST_CYCLES) * INTERVAL
        watch(last_cycle + _READING_TIMES[2])
        while time.time() < last_cycle + 3 * INTERVAL:
            if all(each.has_written(last_cycle) for each in deployments):
                break
            watch(time.time() + 1)
        pools.save_logs(folder)
        facts = {
            "version": pools.by_name["home"].run("condor_version").split()[1],
            "minutes": minutes,
            "faults": {fault.name: fault.symptom for fault in faults},
            "started": started,
            "submitted": submitted,
            "last_cycle": last_cycle,
            "dag_cluster": pools.dag_cluster,
            "history": pools.history(),
        }
        (folder / "run.json").write_text(json.dumps(facts))
        for each in deployments:
            (folder / f"{each.name}.json").write_text(json.dumps(each.results(minutes)))


def _use_default_session(properties):
    """With the tests' 4 s, an overloaded machine makes the broker drop out of its own cluster."""
    del properties["broker.session.timeout.ms"], properties["broker.heartbeat.interval.ms"]


def _sleep_until_next_reading():
    now = time.time()
    time.sleep(min((second - now) % INTERVAL for second in _READING_TIMES))
