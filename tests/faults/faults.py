"""The faults. Each mends what it broke before it returns, and several can be at work at once."""

import resource
import signal
import threading
import time
from collections import defaultdict
from functools import partial
from itertools import count

from jobtide.runtime.services import AGGREGATOR
from tests.faults.tap import CONSUMED
from tests.support import eventually

_SERVICES = (
    "slot-poller",
    "job-poller",
    "history-poller",
    "processor",
    AGGREGATOR,
    "graphite-forwarder",
    "node-watcher",
    "lifecycle-reporter",
    "prometheus-exporter",
)
_HUNG_SCHEDD_UP = "jobtide.source.schedd.ap2@example_org.up"
# Longer than any service may be healthy without delivering.
_LONG_OUTAGE_SECONDS = 20
# A limit on every file of the process: room for its log, and none for the spool's journal.
_FULL_DISK_BYTES = 32 << 10
_DAMAGES = (
    lambda value: value[: len(value) // 2],
    lambda value: value + b"more",
    lambda value: b"\xff" + value,
    lambda value: None,
)


class Faults:
    def __init__(self, rig, tap):
        self._rig = rig
        self._tap = tap
        # One fault at a time for each target.
        self._busy = defaultdict(threading.Lock)
        self._replicas = count(2)

    def kill(self, random, command):
        name = random.choice([each for each in self._first() if each.startswith(command)])
        with self._busy[name]:
            process = self._rig.services[name]
            assert process.is_running(), f"{name} ended by itself: {process.output()[-500:]}"
            process.kill()
            is_watcher = command == "node-watcher"
            # A node counts as silent only after 5 s.
            time.sleep(random.uniform(0, 5) * (3 if is_watcher else 1))
            process.start()
            sign = "jobtide_jobs_tracked{" if is_watcher else "jobtide_healthy{"
            eventually(lambda: sign in process.get("/metrics")[1])

    def _first(self):
        return [name for name in self._rig.services if "replica" not in name]

    def add_and_remove_replica(self, random, command):
        name = f"{command} replica {next(self._replicas)}"
        process = self._rig.start(name)
        eventually(lambda: "jobtide_partitions_assigned{" in process.get("/metrics")[1])
        time.sleep(random.uniform(3, 15))
        self._rig.remove(name).stop(random.choice([signal.SIGTERM, signal.SIGKILL]))

    def restart_broker(self, random):
        with self._busy["broker"]:
            self._rig.kafka.process.kill()
            time.sleep(random.uniform(0, _LONG_OUTAGE_SECONDS / 2))
            self._rig.kafka.start_again()

    def end_carbon(self, random, how):
        with self._busy["carbon"]:
            self._rig.graphite.carbon.stop(how)
            time.sleep(random.choice([0, 2, 5, _LONG_OUTAGE_SECONDS]))
            self._rig.graphite.start_carbon_again()

    def hang_schedd(self, random):
        def has_shown():
            cycles = self._tap.cycles().items()
            return any(c > began and values.get(_HUNG_SCHEDD_UP) == 0 for c, values in cycles)

        with self._rig.pool.hung():
            began = time.time()
            eventually(has_shown, 180, pause=0.5)

    def fill_disk(self, random):
        name = f"node-watcher {random.choice(self._rig.nodes).name}"
        # Not together with a kill: what waits in memory for the disk dies with its process.
        with self._busy[name]:
            process = self._rig.services[name]

            def is_full():
                return any("cannot write /" in problem for problem in process.problems())

            limit = partial(resource.prlimit, process.child.pid, resource.RLIMIT_FSIZE)
            before = limit()
            limit((_FULL_DISK_BYTES, before[1]))
            eventually(is_full)
            time.sleep(random.uniform(2, 8))
            limit(before)
            eventually(lambda: not is_full())

    def skew_clock(self, random):
        node = random.choice(self._rig.nodes)
        # Not together with a kill: no watcher can tell by which clock a job began unseen.
        with self._busy[f"node-watcher {node.name}"]:
            node.set_clock(random.choice([-3600, -90, 90, 3600]))
            time.sleep(random.uniform(5, 15))
            node.set_clock(0)

    def send_late(self, random):
        """Stretches from anywhere in the past of each topic."""
        for topic in (*CONSUMED, "history"):
            records = self._tap.records[topic]
            start = random.randrange(len(records) or 1)
            length = random.randint(1, 500 if topic == "observations" else 20)
            self._tap.send([each.message for each in records[start : start + length]])

    def send_doubled(self, random):
        for topic in (*CONSUMED, "history"):
            latest = self._tap.records[topic][-random.randint(1, 200) :]
            self._tap.send([each.message for each in latest])

    def send_corrupt(self, random):
        for topic in CONSUMED:
            self._tap.send([self._tap.records[topic][-1].message], random.choice(_DAMAGES))


KINDS = {
    "hang a schedd": Faults.hang_schedd,
    "restart the broker": Faults.restart_broker,
    **{f"kill {name}": partial(Faults.kill, command=name) for name in _SERVICES},
    **{
        f"add and remove {name}": partial(Faults.add_and_remove_replica, command=name)
        for name in ("processor", AGGREGATOR)
    },
    "stop carbon": partial(Faults.end_carbon, how=signal.SIGTERM),
    "kill carbon": partial(Faults.end_carbon, how=signal.SIGKILL),
    "fill the spool's disk": Faults.fill_disk,
    "skew a node's clock": Faults.skew_clock,
    "send late messages": Faults.send_late,
    "send doubled messages": Faults.send_doubled,
    "send corrupt messages": Faults.send_corrupt,
}


def plan(number, random):
    """Rounds of every kind. The broker is slow to restart, so it sits out two rounds in three."""
    kinds, rounds = [], count()
    while len(kinds) < number:
        has_broker = next(rounds) % 3 == 0
        fresh = [kind for kind in KINDS if has_broker or kind != "restart the broker"]
        fresh = fresh[: number - len(kinds)]
        kinds += random.sample(fresh, len(fresh))
    return kinds
