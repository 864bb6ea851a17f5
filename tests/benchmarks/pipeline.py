"""One cycle from the pollers to carbon's socket, on real Kafka; replicas; and a backlog.

Start-up is not counted. The pollers read files, which costs about what reading a pool's ads does.
"""

import os
import re
import socketserver
import threading
from contextlib import closing, contextmanager

from jobtide.bus.polls import publish_poll
from jobtide.events import Job, Slot
from jobtide.runtime.services import POLLERS
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.files import FileSource
from jobtide.tools.collect import observe, poll_of
from tests.benchmarks import cpu_of, cpu_seconds, finish, report, status
from tests.benchmarks.load import bare_loop, write_pool
from tests.servers import scratch
from tests.servers.deployment import Deployment
from tests.servers.kafka import KafkaFromJars
from tests.support import eventually
from tests.support.ads import NOW, POOL

LARGE = int(os.environ.get("SLOTS", 500_000))


@contextmanager
def carbon():
    """Only a socket: real carbon would measure itself."""
    lines = set()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            lines.update(line.partition(b".")[2] for line in self.rfile)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", lines
        server.shutdown()


@contextmanager
def deployed(folder, kafka):
    deployment = Deployment(folder, kafka.address)
    deployment.set(topics_partitions=8, interval=3600, kafka_session_timeout_ms=30_000)
    deployment.run("topics")
    try:
        yield deployment
    finally:
        for process in deployment.processes:
            process.kill()


def metric(process, name):
    found = re.search(rf"^jobtide_{name}\S* (\S+)", process.get("/metrics")[1], re.MULTILINE)
    return float(found[1]) if found else 0


def poll(deployment, source, cycle=NOW):
    for name in POLLERS:
        publisher = deployment.publisher(name)
        publish_poll(publisher, name, poll_of(name, source, deployment.settings), cycle)


def one_cycle(folder, kafka, source, replicas=1):
    with deployed(folder, kafka) as deployment, carbon() as (address, lines):
        processors = [deployment.start("processor") for _ in range(replicas)]
        forwarder = deployment.start("graphite-forwarder", "--graphite", address)

        def is_balanced():
            counts = [metric(each, "partitions_assigned") for each in processors]
            return sum(counts) == 17 and min(counts) >= 16 // replicas

        eventually(lambda: is_balanced() and metric(forwarder, "partitions_assigned"))
        pids = [process.child.pid for process in (*processors, forwarder)]
        idle = list(map(cpu_of, pids))
        polling = cpu_seconds(lambda: poll(deployment, source))
        eventually(lambda: lines, 1200, pause=0.5)
        points = deployment.events("metrics", "-n", 1)[0]["cycle_points"]
        eventually(lambda: len(lines) == points, 600)
        *processing, forwarding = (cpu_of(pid) - was for pid, was in zip(pids, idle, strict=True))
        stored = sum(f.stat().st_size for f in folder.glob(f"data/{deployment.prefix}.*/*.log"))
        return {
            "pollers": polling,
            "processors": processing,
            "forwarder": forwarding,
            "total": polling + sum(processing) + forwarding,
            "memory": status(pids[0], "VmHWM"),
            "stored": stored / 1e6,
            "lines": {line for line in lines if b".seconds " not in line},
        }


def backlog_memory(folder, kafka, source, cycles):
    with deployed(folder, kafka) as deployment:
        for number in range(cycles):
            poll(deployment, source, NOW + 3600 * number)
        processor = deployment.start("processor")
        eventually(lambda: metric(processor, "cycles_written") == cycles, 1200, pause=1)
        return status(processor.child.pid, "VmHWM")


def files(folder, slots):
    *_, slots_file, _, jobs_file = write_pool(folder, slots)
    return FileSource(POOL, slots_file, jobs_file)


if __name__ == "__main__":
    with scratch() as folder, closing(KafkaFromJars(folder)) as kafka:
        source = files(folder, LARGE // 10)
        runs = {replicas: one_cycle(folder, kafka, source, replicas) for replicas in (1, 2, 4)}
        for replicas, run in runs.items():
            assert run["lines"] == runs[1]["lines"], f"{replicas} replicas wrote other metrics"
            # One of several replicas also runs the rollup, which does not divide.
            joining = sorted(run["processors"])[: max(replicas - 1, 1)]
            report(
                f"{LARGE // 10:,} slots, {replicas} replicas: CPU of each, the rollup's aside",
                sum(joining) / len(joining),
                "s",
            )

        large_source = files(folder, LARGE)
        large = one_cycle(folder, kafka, large_source)
        report(f"{LARGE:,} slots: CPU of the pollers", large["pollers"], "s")
        report("  of the processor", large["processors"][0], "s")
        report("  of the forwarder", large["forwarder"], "s")
        report("  series", len(large["lines"]))
        report("  stored in Kafka", large["stored"], "MB")
        report("  the processor's peak memory", large["memory"], "MB", at_most=1000)
        per_event = large["total"] / (10 * runs[1]["total"])
        report(
            "  CPU per event against a tenth of the size", per_event, "×", at_most=1.2, at_least=0.8
        )
        observed = observe(large_source, NOW, Settings())
        bare = bare_loop(kafka.address, [*observed.all(Slot), *observed.all(Job)])
        report("  CPU against the bare loop", large["total"] / bare, "×", at_most=3)
        del observed

        source = files(folder, LARGE // 50)
        one, many = (backlog_memory(folder, kafka, source, cycles) for cycles in (1, 30))
        report(f"{LARGE // 50:,} slots: the processor's peak memory for one cycle", one, "MB")
        report("  for a backlog of 30, against that", many / one, "×", at_most=3)
    finish()
