"""One cycle from the pollers to carbon's socket, on real Kafka.

PARTS picks some of the measurements, and SLOTS sets the size that the others are scaled from.
Start-up is not counted. The pollers read files, which costs about what reading a pool's ads does.
"""

import os
import re
import socketserver
import threading
from contextlib import closing, contextmanager

from jobtide.bus.encoded_polls import EncodedPoll, encode_answer, send_encoded
from jobtide.events import Job, Slot, new_id
from jobtide.runtime.services import POLLERS
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.files import FileSource
from jobtide.tools.collect import observe, poll_of
from tests.benchmarks import cpu_of, cpu_seconds, finish, report, status
from tests.benchmarks.load import bare_loop, write_pool
from tests.released.checkout import released_code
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
            lines.update(line.rstrip().partition(b".")[2] for line in self.rfile)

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
    """What the pollers' outboxes do while Kafka answers."""
    for name in POLLERS:
        poll_id = new_id()
        answers = poll_of(name, source, deployment.settings)(cycle, poll_id)
        encoded = EncodedPoll(cycle, poll_id, name, [encode_answer(*a, print) for a in answers])
        send_encoded(deployment.publisher(name), encoded, None, 0)


def one_cycle(folder, kafka, source, replicas=1, launcher=()):
    with deployed(folder, kafka) as deployment, carbon() as (address, lines):
        processors = [deployment.start("processor", launcher=launcher) for _ in range(replicas)]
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
            "memory": max(status(pid, "VmHWM") for pid in pids[:-1]),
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


def files(folder, slots, owners=None):
    *_, slots_file, _, jobs_file = write_pool(folder, slots, owners=owners)
    return FileSource(POOL, slots_file, jobs_file)


def report_run(title, run):
    report(f"{title}: CPU of the pollers", run["pollers"], "s")
    report("  of the busiest processor", max(run["processors"]), "s")
    report("  of the forwarder", run["forwarder"], "s")
    report("  a processor's peak memory", run["memory"], "MB")
    report("  series", len(run["lines"]))


def least(runs):
    return min(runs, key=lambda run: run["total"])


def bare(folder, kafka):
    source = files(folder, LARGE // 5)
    observed = observe(source, NOW, Settings())
    events = [*observed.all(Slot), *observed.all(Job)]
    pairs = [(one_cycle(folder, kafka, source), bare_loop(kafka.address, events)) for _ in range(3)]
    run, seconds = least(run for run, _ in pairs), min(seconds for _, seconds in pairs)
    report_run(f"{LARGE // 5:,} slots", run)
    report("  the bare loop", seconds, "s")
    report("  CPU against the bare loop", run["total"] / seconds, "×", at_most=2)


def owners(folder, kafka):
    counts = 200, LARGE // 10
    sources = [files(folder, LARGE // 5, count) for count in counts]
    pairs = [[one_cycle(folder, kafka, source) for source in sources] for _ in range(2)]
    few, many = map(least, zip(*pairs, strict=True))
    for count, run in zip(counts, (few, many), strict=True):
        report_run(f"{LARGE // 5:,} slots of {count:,} owners", run)
    report("  CPU against 200 owners", many["total"] / few["total"], "×", at_most=2)
    report("  the processor's alone", many["processors"][0] / few["processors"][0], "×")


def release(folder, kafka):
    source = files(folder, LARGE)
    old = one_cycle(folder, kafka, source, launcher=released_code(folder))
    report_run(f"{LARGE:,} slots, with the release's processor", old)
    new = one_cycle(folder, kafka, source)
    report_run(f"{LARGE:,} slots", new)
    (old_seconds,), (new_seconds,) = old["processors"], new["processors"]
    report("  stored in Kafka", new["stored"], "MB")
    report("  the processor's CPU against the release's", new_seconds / old_seconds, "×", 0.85)
    report("  its memory against the release's", new["memory"] / old["memory"], "×", at_most=1)
    report("  its memory", new["memory"], "MB", at_most=1000)
    tenth = one_cycle(folder, kafka, files(folder, LARGE // 10))
    per_event = new["total"] / (10 * tenth["total"])
    report("  CPU per event against a tenth of the size", per_event, "×", at_most=1.2, at_least=0.8)
    four = one_cycle(folder, kafka, files(folder, 2 * LARGE), replicas=4)
    report_run(f"{2 * LARGE:,} slots on four processors", four)
    report("  CPU of the least busy", min(four["processors"]), "s")
    busiest = max(four["processors"]) / old_seconds
    report("  the busiest against the release's one at half the size", busiest, "×", at_most=0.6)


def replicas(folder, kafka):
    source = files(folder, LARGE // 10)
    runs = {count: one_cycle(folder, kafka, source, count) for count in (1, 2, 4)}
    for count, run in runs.items():
        assert run["lines"] == runs[1]["lines"], f"{count} replicas wrote other metrics"
        # One of several replicas also runs the rollup, which does not divide.
        joining = sorted(run["processors"])[: max(count - 1, 1)]
        title = f"{LARGE // 10:,} slots, {count} replicas: CPU of each, the rollup's aside"
        report(title, sum(joining) / len(joining), "s")


def backlog(folder, kafka):
    source = files(folder, LARGE // 50)
    one, many = (backlog_memory(folder, kafka, source, cycles) for cycles in (1, 30))
    report(f"{LARGE // 50:,} slots: the processor's peak memory for one cycle", one, "MB")
    report("  for a backlog of 30, against that", many / one, "×", at_most=3)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bare, owners, release, replicas, backlog)}
    with scratch() as folder, closing(KafkaFromJars(folder)) as kafka:
        for name in os.environ.get("PARTS", " ".join(parts)).split():
            parts[name](folder, kafka)
    finish()
